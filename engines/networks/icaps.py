"""iCaps-Dfake: HRNet's maps and six colour LBP histograms, classified by capsules."""

import torch
from torch import Tensor, nn

from facesieve.engines.networks import hrnet
from facesieve.engines.networks.blocks import Scorer, planar
from facesieve.engines.networks.capsules import CapsuleHead
from facesieve.kernels.lbp import BINS, PLANES


class ICaps(Scorer):
    """Takes uint8 crops (n, size, size, 3) and their LBP counts (n, 6, 256)."""

    channels = hrnet.MAPS

    def __init__(self, size: int) -> None:
        super().__init__()
        if size % 32 or size < 96:
            raise ValueError(f"iCaps-Dfake takes a multiple of 32 pixels, 96 or more, not {size}")
        self.grid = size // hrnet.STRIDE
        self.codes = (size - 2) ** 2
        self.hrnet = hrnet.HRNet()
        self.texture = nn.Parameter(torch.randn(PLANES, BINS, self.grid**2) * 0.03)
        self.head = CapsuleHead(hrnet.MAPS + PLANES, self.grid)

    def score(self, crops: Tensor, texture: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.hrnet((planar(crops) - 128) / 64)
        shares = (texture.float() * (BINS / self.codes)).sqrt() - 1  # zero for a flat histogram
        planes = (shares.transpose(0, 1) @ self.texture).transpose(0, 1).reshape(-1, PLANES, self.grid, self.grid)
        logits = self.head(torch.cat([maps, planes.to(maps.dtype)], 1)).float()
        return logits[:, 1] - logits[:, 0], maps
