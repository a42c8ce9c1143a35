"""Scoring face crops."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facesieve.engines.bundle import FaceNetwork
from facesieve.engines.picture import Picture
from facesieve.engines.runtime import Engine
from facesieve.kernels.boxes import Region
from facesieve.kernels.gabor import gabor_magnitudes
from facesieve.kernels.lbp import lbp_histograms

# Crops in one call: enough to spread the cost of the call, few enough that the maps stay in the core's cache.
_BATCH = {"icaps": 8, "cgn": 8, "reviewer": 4}
_TEXTURES = {"icaps": lbp_histograms, "cgn": gabor_magnitudes}


def network_inputs(architecture: str, crops: NDArray[np.uint8]) -> dict[str, NDArray[Any]]:
    """What a network takes for these crops, in training as in service."""
    texture = _TEXTURES.get(architecture)
    return {"crops": crops, "texture": texture(crops)} if texture else {"crops": crops}


class Classifier:
    def __init__(self, folder: Path, network: FaceNetwork, precision: str | None = None) -> None:
        self.network = network
        self.engine = Engine(folder, network, precision)

    def crop(self, picture: Picture, box: Region) -> NDArray[np.uint8]:
        return picture.view(self.network.crop.region(box), self.network.input_size, self.network.input_size)

    def __call__(self, crops: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        """The uncalibrated log-odds that each crop is forged."""
        architecture = self.network.architecture
        logits, step = np.empty(len(crops), np.float32), _BATCH[architecture]
        for at in range(0, len(crops), step):
            logits[at : at + step] = self.engine(
                *network_inputs(architecture, np.stack(crops[at : at + step])).values()
            )
        return logits
