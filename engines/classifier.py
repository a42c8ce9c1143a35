"""Scoring face crops."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesieve.engines.bundle import FaceNetwork
from facesieve.engines.picture import Picture, views
from facesieve.engines.runtime import Runtime, cpu_runtime
from facesieve.kernels.boxes import Region
from facesieve.kernels.device import Array, on_host, stack
from facesieve.kernels.gabor import gabor_magnitudes
from facesieve.kernels.lbp import lbp_histograms

_TEXTURES: dict[str, Callable[[Any], Any]] = {"icaps": lbp_histograms, "cgn": gabor_magnitudes}


def network_inputs(architecture: str, crops: Array) -> dict[str, Any]:
    """What a network takes for these crops, on their device, in training as in service."""
    texture = _TEXTURES.get(architecture)
    # An input must not have the name of a weight, since an exported graph holds both under their names.
    return {"crops": crops, "texture_input": texture(crops)} if texture else {"crops": crops}


class Classifier:
    def __init__(self, folder: Path, network: FaceNetwork, runtime: Runtime | None = None) -> None:
        runtime = runtime or cpu_runtime()
        self.network, self._gpu = network, runtime.gpu
        blank = np.zeros((1, network.input_size, network.input_size, 3), np.uint8)
        self.engine = runtime.engine(folder, network, [list(network_inputs(network.architecture, blank).values())])

    def crops(self, faces: Sequence[tuple[Picture, Region]]) -> list[Array]:
        """Of these boxes in their pictures, on the runtime's device."""
        requests, size = [(picture, self.network.crop.region(box)) for picture, box in faces], self.network.input_size
        return list(views(requests, size, size, self._gpu)) if faces else []

    def __call__(self, crops: Sequence[Array]) -> NDArray[np.float32]:
        """The uncalibrated log-odds that each crop is forged."""
        if not len(crops):
            return np.empty(0, np.float32)
        return on_host(self.engine(*network_inputs(self.network.architecture, stack(crops)).values()))
