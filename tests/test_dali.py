"""The real DALI pipeline against PyAV: on DALI's CPU back end, and on NVDEC where there is a GPU."""

import io

import av
import numpy as np
import pytest
from encoding import H264, encode
from saved_videos import HEVC, SCENE, UNEVEN, VIDEOS, VPX
from web import library

from facesieve.kernels.boxes import Region
from facesieve.pipeline.media.decode import SpanDecoder
from facesieve.pipeline.media.excerpt import UnsuitableError, excerpt
from facesieve.pipeline.media.probe import probe
from facesieve.pipeline.sample_media import filmed, portrait

# Each frame is far from its neighbours, so that one in another's place shows.
JUMPY = [np.roll(image, 9 * index, axis=1) for index, image in enumerate(filmed(portrait(), 290, 320, 180))]
SUITABLE = {
    "plain": {},
    "bt709": {"matrix": "ITU709"},
    "full range": {"full_range": True},
    "turned": {"prepare": lambda stream: stream.set_display_rotation(90, hflip=True)},
    "variable rate": {"images": JUMPY[: len(UNEVEN)], "times": UNEVEN},
    "two spans": {"images": JUMPY},
}
NVDEC = pytest.mark.gpu("nvidia.dali")
OPEN_GOP = {**H264, "x264-params": "open-gop=1:keyint=25:b-adapt=0:scenecut=0"}
CODECS = [
    pytest.param(None, "libvpx-vp9", {**VPX, "g": "25"}, "mp4", id="cpu vp9"),
    pytest.param("cuda", "libx264", {**H264, "g": "25"}, "mp4", marks=NVDEC, id="h264"),
    pytest.param("cuda", "libx264", OPEN_GOP, "mp4", marks=NVDEC, id="h264 open gop"),
    pytest.param("cuda", "libx264", {**H264, "g": "25"}, "ts", marks=NVDEC, id="h264 ts"),
    pytest.param("cuda", "libx265", {**HEVC, "g": "25"}, "mp4", marks=NVDEC, id="hevc"),
]


def decoder(request, gpu):
    library("nvidia.dali")
    from facesieve.pipeline.media.dali import DaliDecoder

    return DaliDecoder(gpu and request.getfixturevalue(gpu))


def assert_as_pyav(decode, path, every):
    for span in probe(path, every).spans:
        ours, theirs = decode(path, span, lambda: None), list(SpanDecoder(path, span, still=False))
        assert ours is not None and [seconds for seconds, _ in ours] == [seconds for seconds, _ in theirs]
        for (_, picture), (_, expected) in zip(ours, theirs, strict=True):
            assert (picture.width, picture.height) == (expected.width, expected.height)
            a, b = (one.view(Region(20, 30, 140, 120), 70, 60).astype(int) for one in (picture, expected))
            assert np.abs(a - b).mean() < 1.2


@pytest.mark.parametrize("case", SUITABLE)
@pytest.mark.parametrize(("gpu", "codec", "options", "suffix"), CODECS)
def test_dali_gives_the_frames_and_times_of_pyav(request, gpu, codec, options, suffix, case, tmp_path):
    settings = {"images": JUMPY[:40], **SUITABLE[case]}
    path, decode = encode(tmp_path / f"clip.{suffix}", codec=codec, options=options, **settings), decoder(request, gpu)
    for every in (1, 5, 40):
        assert_as_pyav(decode, path, every)


def test_a_file_that_dali_fails_on_is_left_to_pyav_and_spoils_no_other(request, tmp_path, monkeypatch):
    decode, path = decoder(request, None), encode(tmp_path / "clip.webm", SCENE, "libvpx", VPX)
    with monkeypatch.context() as patch:  # this back end has no H.264
        patch.setattr("facesieve.pipeline.media.dali._CPU_CODECS", ("h264",))
        other = encode(tmp_path / "other.mp4", SCENE)
        assert decode(other, probe(other, 5).spans[0], lambda: None) is None
    assert_as_pyav(decode, path, 5)


@pytest.mark.parametrize("name", ["ten-bit.mp4", "hlg.mov", "interlaced.ts", "size-changes.ts", "prores.mov"])
def test_what_dali_would_misread_is_kept_from_it(name, tmp_path):
    VIDEOS[name](tmp_path / name)
    with pytest.raises(UnsuitableError):
        excerpt(tmp_path / name, probe(tmp_path / name, 5).spans[0], ("h264", "hevc"), lambda: None)


@pytest.mark.parametrize("options", [{**H264, "g": "25", "x264-params": "b-adapt=0:scenecut=0"}, OPEN_GOP])
def test_an_excerpt_drops_only_packets_that_no_sampled_frame_needs(options, tmp_path):
    path = encode(tmp_path / "clip.mp4", JUMPY, options=options)
    for span in probe(path, 5).spans:
        video = excerpt(path, span, ("h264",), lambda: None)
        with av.open(io.BytesIO(video.content)) as container:
            frames = {round(frame.time * 25): frame.to_ndarray() for frame in container.decode()}
        assert len(frames) < 0.7 * span.frames
        for (_, number), (_, picture) in zip(video.wanted, SpanDecoder(path, span, still=False), strict=True):
            assert np.array_equal(frames[number], picture._frame.to_ndarray())
