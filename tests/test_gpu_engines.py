import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from web import library

from facesieve.engines.bundle import load_classifier, load_detector
from facesieve.engines.classifier import network_inputs
from facesieve.engines.cpu_runtime import CpuEngine
from facesieve.engines.gpu.batching import BatchingEngine
from facesieve.engines.gpu.runtime import GpuRuntime
from facesieve.kernels.boxes import Region
from facesieve.kernels.device import on_host
from facesieve.kernels.lbp import lbp_histograms
from facesieve.kernels.resample import resample
from facesieve.pipeline.sample_media import filmed, portrait, tampered_portrait

NETWORKS = ["yolo", "icaps", "reviewer", "cgn"]


def shipped(name):
    """Its folder, its entry, and inputs for it."""
    if name == "yolo":
        bundle = load_detector(name)
        return bundle.folder, bundle.manifest.network, {"pictures": np.stack(list(filmed(portrait(), 5, 512, 288)))}
    bundle = load_classifier("icaps-dino" if name == "reviewer" else name)
    entry = bundle.manifest.reviewer or bundle.manifest.scorer
    regions = [Region(170 + at, 70 + at % 5, 100, 100) for at in range(10)]
    size = entry.input_size
    crops = [resample(image, region, size, size) for image in (portrait(), tampered_portrait()) for region in regions]
    return bundle.folder, entry, network_inputs(name, np.stack(crops))


def assert_as_on_the_cpu(output, folder, entry, inputs):
    expected = CpuEngine(folder, entry, "f32")(*inputs.values())
    if expected.ndim == 3:
        faces = expected[..., 0] > -2
        output, expected = output[faces], expected[faces]
    assert expected.size and np.abs(np.tanh(output / 2) - np.tanh(expected / 2)).mean() / 2 < 0.01


@pytest.mark.parametrize("name", NETWORKS)
def test_the_float16_graph_gives_the_same_scores(name):
    import onnx
    import onnxruntime

    from facesieve.engines.gpu.half_graph import half_graph

    folder, entry, inputs = shipped(name)
    model = half_graph(folder, entry)
    assert max(model.graph.initializer, key=lambda tensor: np.prod(tensor.dims)).data_type == onnx.TensorProto.FLOAT16
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (output,) = session.run(None, dict(zip((put.name for put in session.get_inputs()), inputs.values(), strict=True)))
    assert_as_on_the_cpu(output, folder, entry, inputs)


@pytest.mark.parametrize("name", NETWORKS)
def test_tensorrt_builds_an_engine(name):
    tensorrt = library("tensorrt_rtx")
    from facesieve.engines.gpu.tensorrt_build import build_engine

    folder, entry, _ = shipped(name)
    engine = build_engine(tensorrt, tensorrt.Logger(), folder, entry, tensorrt.ComputeCapability.SM89)
    assert len(engine) > 500_000


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("library", [pytest.param(name, marks=pytest.mark.gpu(name)) for name in ("torch", "tensorrt")])
def test_a_gpu_gives_the_same_scores(cuda, library, name):
    folder, entry, inputs = shipped(name)
    for usual in ([[np.zeros_like(array) for array in inputs.values()]], []):  # with CUDA graphs, and without
        engine = GpuRuntime(cuda, library).engine(folder, entry, usual)
        assert_as_on_the_cpu(on_host(engine(*map(cuda.upload, inputs.values()))), folder, entry, inputs)


@pytest.mark.gpu("cuda.bindings")
def test_a_cuda_graph_runs_on_what_its_input_holds_now(cuda):
    from facesieve.engines.gpu.cuda_graph import CudaGraph

    crops = portrait()[None]
    there, counts = cuda.upload(crops // 9), cuda.empty((1, 6, 256), np.int32)
    graph = CudaGraph(cuda, lambda: cuda.launch("lbp.histograms", (1, 1), 256, there, 512, 512, counts))
    there.fill_from([cuda.upload(crops)])
    graph.launch()
    assert np.array_equal(on_host(counts), lbp_histograms(crops))


class Doubler:
    """Like a real network, it writes every output to the same place."""

    def __init__(self, gpu, room):
        self.gpu, self.room, self.batches, self.output = gpu, room, [], gpu.empty((64, 2), np.float32)
        self.go = threading.Event()

    def __call__(self, inputs):
        if len(inputs[0]) > self.room:
            raise MemoryError
        self.go.wait()
        self.batches.append(len(inputs[0]))
        return self.output.fill_from([self.gpu.upload(2 * on_host(inputs[0]))])[: len(inputs[0])]

    def record(self, inputs):
        if len(inputs[0]) > self.room:
            raise MemoryError
        return lambda: self(inputs)


@pytest.mark.parametrize(("room", "recorded"), [(64, True), (64, False), (9, True), (9, False)])
def test_jobs_share_batches_as_far_as_memory_allows(emulated, room, recorded):
    network = Doubler(emulated, room)
    asked = [np.random.default_rng(count).random((count, 2), np.float32) for count in range(1, 9)]
    engine = BatchingEngine(emulated, network, [[emulated.upload(asked[0])]] * recorded, largest=64)
    with ThreadPoolExecutor(len(asked)) as threads:
        answers = threads.map(engine, asked)
        while len(engine._waiting) < len(asked):
            time.sleep(0.01)
        network.go.set()
        for rows, answer in zip(asked, answers, strict=True):
            assert np.array_equal(on_host(answer), 2 * rows)
    assert max(network.batches) <= room and (room < 64 or len(network.batches) <= 2)
