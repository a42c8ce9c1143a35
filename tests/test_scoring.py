"""Tracks and verdicts, from made-up numbers in place of the networks'."""

from pathlib import Path
from statistics import NormalDist

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facesieve.engines.bundle import Calibration, FaceLimits, Scale
from facesieve.kernels.boxes import Region
from facesieve.pipeline import Verdict, limits
from facesieve.pipeline.assembly import Assembly, blank_verdict
from facesieve.pipeline.media.plan import PACKET, cut_spans
from facesieve.pipeline.scoring import judge_tracks
from facesieve.pipeline.service.messages import to_proto, verdict_of
from facesieve.pipeline.sightings import SeenFrame, SeenSpan, Sighting
from facesieve.pipeline.verdict import Model
from facesieve.proto.v1 import facesieve_pb2 as pb

SCALE = Scale(slope=1.0, intercept=0.0, real_spread=1.0, fake_above=0.66, clear_below=0.5)  # reals are N(-1, 1)
CALIBRATION = Calibration(SCALE, SCALE, 0.0, 0.05, 0.5, "made up")
GOLDEN = Path(__file__).parent / "golden"


def verdict_on(people, seconds, evidence=False, **known):
    """Each person is a function from the time to (x, log-odds), or to None while unseen."""
    whole, frames = Assembly("all"), []
    for now in np.arange(0, seconds, 1 / 6).tolist():
        places = filter(None, (person(now) for person in people))
        faces = [Sighting(now, Region(x, 0, 100, 100), logit, jpeg=bytes(9000)) for x, logit in places]
        frames.append(SeenFrame(now, bytes(256), faces))
    whole.add(SeenSpan(frames, 1920, 1080))
    blank = blank_verdict("a1", "clip.mp4", Model("icaps", "1", "2", "3", 5), {})
    blank = msgspec.structs.replace(blank, complete=True, **known)
    return whole.verdict(blank, whole.judge(CALIBRATION, FaceLimits(40, 0.0)), evidence)


def test_five_forged_seconds_in_ten_minutes_are_flagged_and_placed():
    noise = np.random.default_rng(0).normal
    verdict = verdict_on([lambda now: (0, noise(3 if 200 <= now < 205 else -2, 0.7))], 600)
    (segment,) = verdict.tracks[0].segments
    assert verdict.status == "likely_fake"
    assert (segment.start_seconds, segment.end_seconds) == pytest.approx((200, 205), abs=0.5)


def wandering(level, rng, seconds):
    """A real face, whose evidence strays round its own level from second to second."""
    strays = rng.normal(level, 0.6, seconds + 1)
    return lambda now: (0, strays[int(now)])


def test_a_long_video_does_not_hide_a_forgery_that_the_model_is_unsure_of():
    real = wandering(-1.5, np.random.default_rng(0), 600)
    verdict = verdict_on([lambda now: (0, 1.4) if 300 <= now < 305 else real(now)], 600)
    (segment,) = verdict.tracks[0].segments
    assert (segment.start_seconds, segment.end_seconds) == pytest.approx((300, 305), abs=1)


def test_a_face_that_would_be_flagged_alone_is_not_called_clean_in_a_crowd():
    people = [lambda _, n=n: (300 * n, -2 if n else 0.8) for n in range(12)]
    assert [verdict_on(crowd, 5).status for crowd in (people[:1], people)] == ["likely_fake", "inconclusive"]


def test_five_real_minutes_raise_no_more_alarms_than_ten_seconds():
    def alarms(seconds):
        rng, levels = np.random.default_rng(0), -1.3 + norm_quantiles
        tracks = [[Sighting(now, Region(0, 0, 100, 100), person(now)[1]) for now in np.arange(0, seconds, 0.5)]
                  for person in (wandering(level, rng, seconds) for level in levels)]  # fmt: skip
        judged = (judge_tracks([track], len(track), CALIBRATION, FaceLimits(40, 0.0))[0] for track in tracks)
        return np.mean([judgement.status == "likely_fake" for judgement in judged])

    norm_quantiles = np.array([NormalDist().inv_cdf(share) for share in np.linspace(0.001, 0.999, 400)])
    assert 0.02 < alarms(10) < 0.07
    assert alarms(300) < alarms(10) + 0.015


def test_one_odd_frame_raises_no_alarm():
    assert verdict_on([lambda now: (0, 50 if now == 0 else -1)], 10).status == "no_manipulation_found"


def test_the_smaller_forged_face_decides():
    verdict = verdict_on([lambda now: (0, -3), lambda now: (500, 3) if now > 5 else None], 10)
    assert [track.status for track in verdict.tracks] == ["no_manipulation_found", "likely_fake"]
    assert (verdict.status, verdict.score) == ("likely_fake", verdict.tracks[1].score)


def test_twelve_real_faces_raise_no_more_alarms_than_one():
    def alarms(count):
        levels = np.random.default_rng(count).normal(-1, 1, (300, count))
        crowds = ([lambda _, n=n, level=level: (300 * n, level) for n, level in enumerate(row)] for row in levels)
        return np.mean([verdict_on(crowd, 1).status == "likely_fake" for crowd in crowds])

    assert 0.02 < alarms(1) < 0.08
    assert alarms(12) < 0.08


def test_tracks_survive_gaps_and_crossings():
    people = [lambda now: (100 * now, -3), lambda now: None if 2 < now < 3 else (1007 - 100 * now, 3)]
    tracks = verdict_on(people, 10).tracks
    assert [len({face.score for face in track.faces}) for track in tracks] == [1, 1]


def test_a_verdict_stays_under_512_kb():
    people = [lambda now, n=n: (200 * n, 4 if int(now / 5) % 2 else -4) for n in range(230)]
    longest = {"id": "\x01" * limits.ID_BYTES, "source": "\x01" * 4096, "metadata": {"a": "b" * limits.METADATA_BYTES}}
    verdict = verdict_on(people, 40, evidence=True, **longest)
    assert verdict.truncated and any(track.evidence for track in verdict.tracks)
    assert len(verdict.to_json().encode()) < 512_000


@pytest.mark.parametrize("name", ["likely_fake", "no_face", "error"])
def test_stored_verdicts_pass_whole_through_python_and_protobuf(name):
    text = (GOLDEN / f"{name}.json").read_text().strip()
    verdict = Verdict.from_json(text)
    assert verdict.to_json() == verdict_of(to_proto(verdict, pb.Verdict)).to_json() == text


@given(st.lists(st.booleans(), min_size=1, max_size=400), st.integers(1, 40))
def test_spans_take_one_frame_from_each_run_and_begin_at_key_frames(keys, every):
    packets = np.zeros(len(keys), PACKET)
    packets["seconds"], packets["key"], packets["shown"] = np.arange(len(keys)) / 5, keys, True
    spans = cut_spans(packets, every)
    wanted = np.concatenate([span.first_packet + np.flatnonzero(span.wanted) for span in spans])
    assert (wanted // every).tolist() == list(range(-(-len(keys) // every)))
    assert sum(span.frames for span in spans) == len(keys)
    assert all(span.first_packet == 0 or keys[span.first_packet] for span in spans)
    assert all(span.needed[span.wanted].all() for span in spans)
