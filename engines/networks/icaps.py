"""iCaps-Dfake: HRNet's maps and six colour LBP histograms, classified by capsules."""

import torch
from torch import Tensor, nn

from facesieve.engines.networks import hrnet
from facesieve.engines.networks.blocks import planar
from facesieve.engines.networks.capsules import CapsuleHead
from facesieve.kernels.lbp import BINS, PLANES


class ICaps(nn.Module):
    """Takes uint8 crops (n, size, size, 3) and their LBP counts (n, 6, 256). Gives the log-odds of a fake."""

    def __init__(self, size: int) -> None:
        super().__init__()
        if size % 32 or size < 96:
            raise ValueError(f"iCaps-Dfake takes a multiple of 32 pixels, 96 or more, not {size}")
        self.grid = size // hrnet.STRIDE
        self.codes = (size - 2) ** 2
        self.hrnet = hrnet.HRNet()
        self.texture = nn.Parameter(torch.randn(PLANES, BINS, self.grid**2) * 0.03)
        self.head = CapsuleHead(hrnet.MAPS + PLANES, self.grid)

    def maps(self, crops: Tensor) -> Tensor:
        maps: Tensor = self.hrnet((planar(crops) - 128) / 64)
        return maps

    def classify(self, maps: Tensor, histograms: Tensor) -> Tensor:
        shares = (histograms.float() * (BINS / self.codes)).sqrt() - 1  # zero for a flat histogram
        texture = (shares.unsqueeze(2) @ self.texture).reshape(-1, PLANES, self.grid, self.grid)
        logits: Tensor = self.head(torch.cat([maps, texture.to(maps.dtype)], 1)).float()
        return logits[:, 1] - logits[:, 0]

    def forward(self, crops: Tensor, histograms: Tensor) -> Tensor:
        return self.classify(self.maps(crops), histograms)
