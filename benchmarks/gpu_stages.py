"""Times each stage of the GPU path alone, with eager PyTorch beside it where that is installed."""

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from facesieve.engines.base_weights import cache_folder
from facesieve.engines.bundle import Bundle, ClassifierManifest, Network, load_classifier, load_detector
from facesieve.engines.classifier import network_inputs
from facesieve.engines.gpu.runtime import LARGEST_BATCH, GpuRuntime
from facesieve.kernels.cuda import CudaGpu
from facesieve.kernels.device import DeviceArray
from facesieve.kernels.gabor import gabor_magnitudes
from facesieve.kernels.integral import integral_images
from facesieve.kernels.lbp import BINS, PLANES, lbp_histograms
from facesieve.kernels.views import WHOLE, Frame, cut_views
from facesieve.pipeline.gpu_survey import GpuSurvey
from facesieve.pipeline.media.probe import probe
from facesieve.pipeline.sample_media import filmed, portrait

Row = dict[str, object]
_REPEATS = 9


class Stages:
    def __init__(self, found: GpuSurvey) -> None:
        self._found, self._gpu = found, CudaGpu(cache_folder())
        self._torch: Any = __import__("torch") if find_spec("torch") else None
        if self._torch and not self._torch.cuda.is_available():
            self._torch = None

    def kernels(self) -> Iterator[Row]:
        """On inputs several times the size of the GPU's cache. Bytes are those that must be read and written."""
        gpu, block = self._gpu, self._gpu.upload(np.random.default_rng(0).integers(0, 256, 2**30, np.uint8))
        target = gpu.empty(block.shape, np.uint8)
        bandwidth = 2 * block.nbytes / self._seconds(lambda: target.fill_from([block]))
        yield {"stage": "copy", "GB/s": bandwidth / 1e9}
        crops, frames = self._pictures(8192, 96, 96), self._pictures(64, 1920, 1080)
        grey = block[: 128 * 1080 * 1920].reshape(128, 1080, 1920)
        whole = [(Frame(frame), WHOLE) for frame in frames]
        cases: list[tuple[str, DeviceArray, int, Callable[[], object], Callable[[Any], object] | None]] = [
            ("lbp, 96 px", crops, len(crops) * PLANES * BINS * 4, lambda: lbp_histograms(crops), _eager_lbp),
            ("integral, 1080p", grey, 16 * len(grey) * 1081 * 1921, lambda: integral_images(grey), _eager_integral),
            ("gabor, 96 px", crops, crops.nbytes * 4 // 3, lambda: gabor_magnitudes(crops), None),
            ("resize, 1080p", frames, len(frames) * 512 * 288 * 3, lambda: cut_views(whole, 512, 288), _eager_resize),
        ]
        for name, source, written, ours, eager in cases:
            seconds = self._seconds(ours)
            share = (source.nbytes + written) / seconds / bandwidth
            row: Row = {"stage": name, "pictures/s": len(source) / seconds, "share of copy bandwidth": share}
            yield row | self._eager(eager, [source])

    def networks(self) -> Iterator[Row]:
        """From pixels to outputs, with LBP or Gabor. Eager PyTorch is given those ready made."""
        detector, runtime = load_detector("yolo"), GpuRuntime(self._gpu, self._found.library)
        yield self._network(runtime, detector.folder, detector.manifest.network, 512, 288)
        bundles: list[Bundle[ClassifierManifest]] = [load_classifier(name) for name in ("icaps", "cgn", "icaps-dino")]
        for bundle in bundles:
            entry = bundle.manifest.reviewer or bundle.manifest.scorer
            yield self._network(runtime, bundle.folder, entry, entry.input_size, entry.input_size)

    def decoding(self, paths: list[Path], lanes: int) -> Row:
        from facesieve.pipeline.media.dali import DaliDecoder

        spans = [(path, span) for path in paths for span in probe(path, 5).spans]

        def lane(index: int) -> int:
            with self._gpu.attached():
                decode = DaliDecoder(self._gpu)
                return sum(span.frames for path, span in spans[index::lanes] if decode(path, span, lambda: None))

        started = time.perf_counter()
        with ThreadPoolExecutor(lanes) as threads:
            frames = sum(threads.map(lane, range(lanes)))
        share = frames / sum(span.frames for _, span in spans)
        return {"stage": "DALI", "source frames/s": frames / (time.perf_counter() - started), "share taken": share}

    def _network(self, runtime: GpuRuntime, folder: Path, entry: Network, width: int, height: int) -> Row:
        name = entry.architecture
        pictures = self._pictures(LARGEST_BATCH[name], width, height)
        inputs = list(network_inputs(name, pictures).values())
        engine = runtime.engine(folder, entry, [inputs])
        seconds = self._seconds(lambda: engine(*network_inputs(name, pictures).values()))
        row: Row = {"stage": f"{name}, batches of {len(pictures)}", "pictures/s": len(pictures) / seconds}
        if self._torch:
            from facesieve.engines.networks.loading import load_network

            row |= self._eager(load_network(folder, entry).cuda(), inputs)
        return row

    def _pictures(self, count: int, width: int, height: int) -> DeviceArray:
        some = np.stack(list(filmed(portrait(), 16, width, height)))
        noise = np.random.default_rng(0).integers(0, 4, some.shape, np.uint8)
        return self._gpu.upload(np.resize(np.minimum(some, 252) + noise, (count, *some.shape[1:])))

    def _eager(self, work: Callable[..., object] | None, inputs: list[DeviceArray]) -> Row:
        if not (work and self._torch):
            return {}
        self._gpu.synchronize()
        tensors = [self._torch.as_tensor(array, device="cuda") for array in inputs]
        with self._torch.inference_mode():
            seconds = self._seconds(lambda: (work(*tensors), self._torch.cuda.synchronize()))
        self._torch.cuda.empty_cache()
        return {"eager PyTorch, pictures/s": len(inputs[0]) / seconds}

    def _seconds(self, work: Callable[[], object]) -> float:
        """The median by the host's clock, with launches included. The first run is a warm-up."""
        times = []
        for _ in range(1 + _REPEATS):
            started = time.perf_counter()
            work()
            self._gpu.synchronize()
            times.append(time.perf_counter() - started)
        return statistics.median(times[1:])


def _eager_integral(grey: Any) -> object:
    wide = grey.long()
    return wide.cumsum(1).cumsum(2), wide.square().cumsum(1).cumsum(2)


def _eager_resize(frames: Any) -> object:
    from torch.nn.functional import interpolate

    return interpolate(frames.permute(0, 3, 1, 2).float(), (288, 512), mode="bilinear", antialias=True).byte()


def _eager_lbp(crops: Any) -> object:
    """Without the colour conversion: R, G and B stand twice for the six planes."""
    import torch

    planes = crops.permute(0, 3, 1, 2).repeat(1, 2, 1, 1)
    centre = planes[..., 1:-1, 1:-1]
    codes, (height, width) = torch.zeros_like(centre), centre.shape[2:]
    for row, column in ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)):
        codes = 2 * codes + (planes[..., row : row + height, column : column + width] >= centre)
    offsets = BINS * torch.arange(len(crops) * PLANES, device="cuda").view(-1, PLANES, 1, 1)
    return torch.bincount((codes + offsets).flatten())
