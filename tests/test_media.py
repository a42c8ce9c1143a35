"""The same scene gives the same faces, places, times and score, however it was saved."""

import re
import shutil

import av
import cv2
import numpy as np
import pytest
from encoding import encode, sound
from PIL import Image
from pillow_heif import from_pillow
from saved_videos import HEIGHT, SCENE, VIDEOS, WIDTH

from facesieve.kernels.boxes import Region
from facesieve.pipeline import Options
from facesieve.pipeline.media.decode import SpanDecoder
from facesieve.pipeline.media.probe import probe
from facesieve.pipeline.sample_media import RATE, filmed, portrait

# These hold less of the scene than the others: 256 colours, or one face, which is judged as a still is.
LOSSY = {"moving.gif", "two-frames.mp4"}
# AVI keeps no times of showing, so reordered frames are a little off. The other two were moved by a pixel or so.
FRAMES_OFF = {"h264.avi": 3.1, "interlaced.ts": 2.5, "odd-size.webm": 1.1}


def box_of(face):
    return np.array([face.box.x, face.box.y, face.box.width, face.box.height])


@pytest.fixture(scope="module")
def plain(analyzer, tmp_path_factory):
    path = encode(tmp_path_factory.mktemp("plain") / "plain.mp4", SCENE)
    every_frame = analyzer.analyze(path, options=Options(every=1))
    return path, analyzer.analyze(path), [box_of(face) for face in every_frame.tracks[0].faces]


@pytest.mark.parametrize("name", VIDEOS)
def test_a_video_however_it_was_saved(name, analyzer, plain, tmp_path):
    _, expected, boxes = plain
    VIDEOS[name](tmp_path / name)
    verdict = analyzer.analyze(tmp_path / name)
    assert verdict.complete, verdict
    assert abs(verdict.width - WIDTH) <= 1 and abs(verdict.height - HEIGHT) <= 1
    (track,) = verdict.tracks
    assert len(track.faces) == verdict.frames_analyzed == -(-verdict.frames_total // 5)
    for face in track.faces:
        assert abs(box_of(face) - boxes[round(face.time_seconds * RATE)]).max() <= 10
    assert verdict.score == pytest.approx(expected.score, abs=0.25 if name in LOSSY else 0.1)


@pytest.mark.parametrize("name", VIDEOS)
def test_decoded_pixels_are_the_scenes_at_that_time(name, tmp_path):
    VIDEOS[name](tmp_path / name)
    (span,) = probe(tmp_path / name, 5).spans
    pictures = list(SpanDecoder(tmp_path / name, span, still=False))
    assert pictures
    for seconds, picture in pictures:
        seen = picture.view(Region(0, 0, picture.width, picture.height), WIDTH // 4, HEIGHT // 4).astype(int)
        errors = [
            abs(seen - cv2.resize(image, seen.shape[1::-1], interpolation=cv2.INTER_AREA)).mean() for image in SCENE
        ]
        assert abs(np.argmin(errors) - seconds * RATE) <= FRAMES_OFF.get(name, 0.1)
        assert min(errors) < (8 if name in ("hlg.mov", "pq.mp4") else 3)


def pillow(mode="RGB", **settings):
    return lambda path: Image.fromarray(SCENE[0]).convert(mode).save(path, **settings)


def sideways(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(SCENE[0])).save(path, quality=97, exif=exif)


STILLS = {
    "plain.jpg": pillow(quality=97),
    "cmyk.jpg": pillow("CMYK", quality=97),
    "sideways.jpg": sideways,
    "alpha.png": pillow("RGBA"),
    "grey.png": pillow("L"),
    "16-bit.png": lambda path: cv2.imwrite(str(path), SCENE[0][..., ::-1].astype(np.uint16) * 257),
    "16-bit-grey.png": lambda path: cv2.imwrite(str(path), cv2.cvtColor(SCENE[0], cv2.COLOR_RGB2GRAY) * np.uint16(257)),
    "still.webp": pillow(quality=97),
    "still.avif": pillow(quality=95, speed=10),
    "still.heic": lambda path: from_pillow(Image.fromarray(SCENE[0])).save(path, quality=90),
}


@pytest.mark.parametrize("name", STILLS)
def test_a_still_however_it_was_saved(name, analyzer, tmp_path):
    pillow("L" if "grey" in name else "RGB")(tmp_path / "expected.bmp")
    STILLS[name](tmp_path / name)
    expected, verdict = analyzer.analyze(tmp_path / "expected.bmp"), analyzer.analyze(tmp_path / name)
    assert (verdict.complete, verdict.width, verdict.height, len(verdict.tracks)) == (True, WIDTH, HEIGHT, 1)
    assert abs(box_of(verdict.tracks[0].faces[0]) - box_of(expected.tracks[0].faces[0])).max() <= 4
    assert verdict.score == pytest.approx(expected.score, abs=0.1)


@pytest.mark.parametrize("name", ["CLIP.MP4", "clip.jpg", "clip", "a 100%25 #1?.mp4", "顔 видео.mp4", "concat:a.mp4"])
def test_the_name_does_not_matter(name, analyzer, plain, tmp_path):
    path = shutil.copy(plain[0], tmp_path / name)
    assert analyzer.analyze(str(path)).tracks == analyzer.analyze(path.as_uri()).tracks == plain[1].tracks


@pytest.mark.parametrize("name", ["fast.mp4", "cut.mkv", "cut.avi", "cut.ts", "cut.wmv", "cut.jpg"])
def test_a_file_that_is_cut_off_is_never_called_clean(name, analyzer, tmp_path):
    path, muxing = tmp_path / name, {"movflags": "faststart"} if name == "fast.mp4" else None
    STILLS["plain.jpg"](path) if name.endswith("jpg") else encode(str(path), SCENE * 2, muxing=muxing)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 8 // 10])
    verdict = analyzer.analyze(path)
    assert verdict.tracks and not verdict.complete
    assert verdict.status == "likely_fake" or (verdict.status, verdict.reason) == ("inconclusive", "incomplete")


def test_a_wmv_that_is_cut_off_between_packets_is_incomplete(tmp_path):
    path = encode(tmp_path / "clip.wmv", SCENE * 2, "wmv2", {}, muxing={"packet_size": "1000"})
    content = path.read_bytes()
    first_packet = int.from_bytes(content[16:24], "little") + 50
    for packets in range(20, 30):
        path.write_bytes(content[: first_packet + 1000 * packets])
        assert not probe(path, 5).complete


def test_a_later_span_is_decoded_with_the_encoders_build_in_mind(tmp_path):
    """Only x264 before build 151 writes such files, so here a new one claims to be old, and must then be misread."""
    path = encode(tmp_path / "a.mp4", filmed(portrait(), 300, 160, 96), options={"g": "250"}, pixels="yuv444p")

    def last_picture():
        *_, (_, picture) = SpanDecoder(path, probe(path, 5).spans[1], still=False)
        return picture.view(Region(0, 0, 160, 96), 160, 96)

    before = last_picture()
    path.write_bytes(re.sub(rb"x264 - core \d{3}", b"x264 - core 148", path.read_bytes()))
    assert not np.array_equal(last_picture(), before)


def test_damage_in_the_middle_is_noticed(analyzer, plain):
    content = bytearray(plain[0].read_bytes())
    content[len(content) // 2 : len(content) // 2 + 4000] = np.random.default_rng(0).bytes(4000)
    verdict = analyzer.analyze(bytes(content))
    assert verdict.tracks and not verdict.complete


def test_what_is_no_video_gets_an_error_that_says_so(analyzer, media, tmp_path):
    with av.open(tmp_path / "sound.m4a", "w") as container:
        sound(container)()
    (tmp_path / "empty.mp4").touch()
    expected = {
        tmp_path / "sound.m4a": ("no_video", "only sound"),
        tmp_path / "empty.mp4": ("empty_file", "empty"),
        tmp_path / "missing.mp4": ("not_found", "no such file"),
        media / "text.mp4": ("unreadable", "not a video"),
        tmp_path: ("unreadable", "a folder"),
    }
    for path, (code, words) in expected.items():
        verdict = analyzer.analyze(path)
        assert (verdict.status, verdict.score, verdict.error.code) == ("error", None, code)
        assert words in verdict.error.message
