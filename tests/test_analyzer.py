import hashlib
import shutil

import cv2
import numpy as np
import psutil
import pytest
from web import eventually

from facesieve.engines.bundle import load_classifier, load_detector
from facesieve.kernels.boxes import Region, overlaps
from facesieve.kernels.resample import resample
from facesieve.pipeline import Analyzer, ModelError, Options, Progress, Window, limits, worker_process
from facesieve.pipeline.sample_media import FACE, PORTRAIT, faceless, filmed, portrait, tampered_portrait, write_video


def overlap(face, region):
    box = face.box
    return overlaps(np.array([[box.x, box.y, box.width, box.height]], float), np.array([region], float))[0, 0]


def head(side):
    """The portrait round its face, so scaled that the face is `side` pixels tall."""
    size = round(side * 200 / FACE.height)
    return resample(portrait(), Region(FACE.x - 55, FACE.y - 43, 200, 200), size, size)


def pasted(width, height, *heads):
    image = cv2.resize(faceless(), (width, height))
    for side, x, y in heads:
        part = head(side)
        image[y : y + len(part), x : x + len(part)] = part
    return image


def encoded(image):
    return cv2.imencode(".png", image[..., ::-1])[1].tobytes()


def new_workers(before):
    return [child for child in psutil.Process().children() if child not in before]


def test_a_clip_gets_a_whole_verdict(analyzer, media):
    verdict = analyzer.analyze(media / "clip.mp4", id="a1", metadata={"queue": "7"})
    assert (verdict.id, verdict.metadata, verdict.complete, verdict.truncated) == ("a1", {"queue": "7"}, True, False)
    assert (verdict.frames_total, verdict.frames_analyzed, verdict.duration_seconds) == (30, 6, 1.0)
    assert verdict.content_sha256 == hashlib.sha256((media / "clip.mp4").read_bytes()).hexdigest()
    assert verdict.score == verdict.tracks[0].score


def test_the_box_is_on_the_face(analyzer):
    (track,) = analyzer.analyze(PORTRAIT).tracks
    assert overlap(track.faces[0], FACE) > 0.65


def test_an_empty_scene_has_no_score(analyzer, media):
    verdict = analyzer.analyze(media / "empty-scene.mp4")
    assert (verdict.status, verdict.score, verdict.tracks) == ("no_face", None, [])


def test_a_crude_forgery_is_flagged_and_its_original_is_not(analyzer):
    real, fake = (analyzer.analyze(encoded(image)) for image in (portrait(), tampered_portrait()))
    assert (real.status, fake.status) == ("no_manipulation_found", "likely_fake")


@pytest.mark.parametrize("detector", ["yolo", "viola-jones"])
@pytest.mark.parametrize("model", ["icaps", "icaps-dino", "cgn"])
def test_each_detector_with_each_model(model, detector, media):
    with Analyzer(model, detector, workers=1) as analyzer:
        clip, empty = (analyzer.analyze(media / name) for name in ("clip.mp4", "empty-scene.mp4"))
        real, fake = (analyzer.analyze(encoded(image)) for image in (portrait(), tampered_portrait()))
    assert (clip.model.name, clip.model.detector) == (model, load_detector(detector).digest)
    assert len(clip.tracks[0].faces) == 6
    assert empty.status == "no_face" and overlap(real.tracks[0].faces[0], FACE) > 0.6
    assert fake.score != real.score  # how well each model judges is measured in the model card


def test_a_small_face_in_a_large_frame_is_found(analyzer):
    (track,) = analyzer.analyze(encoded(pasted(1920, 1080, (64, 1500, 200)))).tracks
    assert overlap(track.faces[0], Region(1531, 224, 51, 64)) > 0.5


def test_faces_that_cannot_be_judged_are_inconclusive(analyzer):
    small = analyzer.analyze(encoded(pasted(320, 240, (30, 40, 40))))
    blurred = analyzer.analyze(encoded(cv2.GaussianBlur(portrait(), (0, 0), 7)))
    assert (small.status, small.reason) == ("inconclusive", "face_too_small")
    assert (blurred.status, blurred.reason) == ("inconclusive", "face_too_blurred")
    assert small.score is not None


def test_every_face_is_scored_unless_only_the_largest_is_asked_for(analyzer):
    picture = encoded(pasted(800, 450, (80, 20, 20), (150, 400, 100)))
    assert len(analyzer.analyze(picture).tracks) == 2
    (track,) = analyzer.analyze(picture, options=Options(faces="largest")).tracks
    assert track.faces[0].box.x > 400


def test_a_track_ends_at_a_cut(analyzer, tmp_path):
    scenes = [pasted(640, 360, (90, 200, 60)), pasted(640, 360)]
    scenes[1] = 255 - scenes[1]
    scenes[1][60:218, 200:358] = scenes[0][60:218, 200:358]
    verdict = analyzer.analyze(write_video(tmp_path / "cut.mp4", [scenes[0]] * 30 + [scenes[1]] * 30))
    assert [len(track.faces) for track in verdict.tracks] == [6, 6]


def test_one_worker_or_two_give_the_same_verdict(analyzer, media):
    job = analyzer.submit(media / "long.mp4")
    *events, verdict = job
    with Analyzer("icaps-dino", workers=1) as single:
        assert single.analyze(media / "long.mp4").tracks == verdict.tracks
    assert [len(track.faces) for track in verdict.tracks] == [180]
    assert [event for event in events if isinstance(event, Progress)][-1] == Progress(900, 900)
    windows = [event for event in events if isinstance(event, Window)]
    assert len(windows) > 2 and sum(window.verdict.frames_analyzed for window in windows) == 180


def test_one_key_frame_in_all(analyzer, tmp_path):
    path = write_video(tmp_path / "one.mp4", filmed(portrait(), 600, 320, 180), {"g": "9999", "sc_threshold": "0"})
    assert [len(track.faces) for track in analyzer.analyze(path).tracks] == [120]


def test_cancelling_ends_the_job(analyzer, media):
    job = analyzer.submit(media / "long.mp4", options=Options(every=1))
    next(iter(job))
    job.cancel()
    assert job.result().error.code == "cancelled"
    eventually(lambda: analyzer.load().tasks == 0)


@pytest.mark.parametrize("fault", ["kill", "suspend"])
def test_a_dead_or_hung_worker_is_replaced(fault, media, monkeypatch):
    monkeypatch.setattr(worker_process, "SILENCE_SECONDS", 3)
    before = psutil.Process().children()
    with Analyzer("icaps", workers=1) as analyzer:
        job = analyzer.submit(media / "long.mp4")
        next(iter(job))
        getattr(new_workers(before)[0], fault)()
        assert (job.result().frames_analyzed, analyzer.load().restarts) == (180, 1)
    assert not new_workers(before)


def test_a_job_that_kills_every_worker_fails_alone(media, monkeypatch):
    run = worker_process.Lane.run

    def fatal(lane, task, cancelled):
        if task.path.name == "empty-scene.mp4":
            lane.child.kill()
        return run(lane, task, cancelled)

    monkeypatch.setattr(worker_process.Lane, "run", fatal)
    with Analyzer("icaps", workers=1) as analyzer:
        jobs = [analyzer.submit(media / name) for name in ("clip.mp4", "empty-scene.mp4", "clip.mp4")]
        assert [job.result().error and job.result().error.code for job in jobs] == [None, "worker_failed", None]


@pytest.mark.parametrize("limit", ["SOURCE_BYTES", "FACES", "METADATA_BYTES"])
def test_a_limit_is_named(limit, analyzer, media, monkeypatch):
    monkeypatch.setattr(limits, limit, 5)
    error = analyzer.analyze(media / "clip.mp4", metadata={"a": "b"}).error
    assert error.code == "limit_exceeded" and "limit of 5 " in error.message


def test_a_damaged_bundle_is_refused(tmp_path):
    folder = shutil.copytree(load_classifier("icaps").folder, tmp_path / "own")
    for graph in folder.glob("icaps*.onnx"):
        graph.write_bytes(graph.read_bytes()[:-1])
    with pytest.raises(ModelError, match="checksum"), Analyzer(folder, workers=1) as analyzer:
        analyzer.warm_up()
    manifest = folder / "model.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 1', '"format_version": 99'))
    with pytest.raises(ModelError, match="upgrade facesieve"):
        Analyzer(folder)
