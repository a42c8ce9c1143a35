"""The whole GPU path against the CPU's."""

import os
import signal

import numpy as np
import psutil
import pytest
from saved_videos import VIDEOS
from web import facesieve

from facesieve.engines.bundle import load_classifier, load_detector
from facesieve.engines.runtime import cpu_runtime
from facesieve.kernels.device import on_host
from facesieve.pipeline import Analyzer, Options
from facesieve.pipeline.media.decode import SpanDecoder
from facesieve.pipeline.media.probe import probe
from facesieve.pipeline.sample_media import PORTRAIT
from facesieve.pipeline.span_analysis import SpanAnalyst


class HostNetworks:
    """Pixels stay on `gpu`, as on the GPU path, but the networks run on the CPU."""

    def __init__(self, gpu):
        self.gpu = gpu

    def engine(self, *arguments):
        engine = cpu_runtime().engine(*arguments)

        def run(*inputs):
            return self.gpu.upload(engine(*map(on_host, inputs)))

        run.precision = engine.precision
        return run


def test_a_span_through_the_kernels(gpu, media):
    path, models = media / "clip.mp4", (load_detector("yolo"), load_classifier("icaps-dino"))
    ours, twins = (
        SpanAnalyst(*models, runtime)(SpanDecoder(path, probe(path, 5).spans[0], False), Options(evidence=True))
        for runtime in (HostNetworks(gpu), cpu_runtime())
    )
    for frame, expected in zip(ours.frames, twins.frames, strict=True):
        (face,), (twin,) = frame.faces, expected.faces
        assert face.box == pytest.approx(twin.box, abs=0.01) and face.scored == pytest.approx(twin.scored, abs=0.05)
        assert (face.reviewed is None, face.jpeg is None) == (twin.reviewed is None, twin.jpeg is None)


def test_cuda_without_a_gpu_is_a_one_line_error(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = facesieve("analyze", "--device=cuda", "--model=icaps", PORTRAIT)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and ("PyCUDA is not installed" in line or "offers no GPU" in line)


@pytest.fixture(scope="module")
def on_gpu():
    with Analyzer("icaps-dino", device="cuda") as analyzer:
        yield analyzer


def assert_alike(verdict, expected):
    assert verdict.error is None
    for field in ("width", "height", "frames_analyzed", "complete"):
        assert getattr(verdict, field) == getattr(expected, field)
    (track,), (expected_track,) = verdict.tracks, expected.tracks
    pairs = list(zip(track.faces, expected_track.faces, strict=True))
    assert all(a.time_seconds == b.time_seconds and abs(a.box.x - b.box.x) <= 0.05 * b.box.width for a, b in pairs)
    assert np.mean([abs(a.score - b.score) for a, b in pairs]) < 0.06


@pytest.mark.gpu
@pytest.mark.parametrize("name", VIDEOS)
def test_a_video_however_it_was_saved(on_gpu, analyzer, name, tmp_path):
    VIDEOS[name](tmp_path / name)
    assert_alike(on_gpu.analyze(tmp_path / name), analyzer.analyze(tmp_path / name))


@pytest.mark.gpu
def test_many_jobs_at_once_and_a_lost_worker(on_gpu, analyzer, media):
    sources = [media / "long.mp4", media / "clip.mp4", PORTRAIT]
    expected = [analyzer.analyze(source) for source in sources]
    on_gpu.warm_up()
    for kill in (False, True):
        bad, jobs = on_gpu.submit(media / "text.mp4"), [on_gpu.submit(source) for source in sources * 8]
        if kill:
            workers = [child for child in psutil.Process().children() if len(child.cmdline()) > 5]  # several lanes
            os.kill(workers[0].pid, signal.SIGKILL)
        assert bad.result().error.code == "unreadable"
        for job, verdict in zip(jobs, expected * 8, strict=True):
            assert_alike(job.result(), verdict)
    assert on_gpu.load().restarts == 1


@pytest.mark.gpu
@pytest.mark.parametrize("detector", ["yolo", "viola-jones"])
def test_the_second_paper(detector, media):
    with Analyzer("cgn", detector, device="cuda") as ours, Analyzer("cgn", detector, device="cpu") as expected:
        assert_alike(ours.analyze(media / "clip.mp4"), expected.analyze(media / "clip.mp4"))
