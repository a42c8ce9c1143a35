"""A one-class, anchor-free YOLO: one pass gives a confidence and a box for each cell of three grids."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from facesieve.engines.networks.blocks import basic_block, conv, planar


class Yolo(nn.Module):
    """Takes uint8 RGB (n, height, width, 3), with sides that are multiples of 32.

    Gives (n, cells, 5), finest grid first: the logit, the centre's offset from the cell's in strides, and the
    logarithms of width and height in units of four strides. `engines.yolo_grid` reads it.
    """

    def __init__(self) -> None:
        super().__init__()
        widths = (32, 64, 96)
        self.stem = conv(3, 32, kernel=4, stride=4)
        self.stages = nn.ModuleList(
            [
                nn.Sequential(conv(32, 32, stride=2), basic_block(32)),
                nn.Sequential(conv(32, 64, stride=2), basic_block(64)),
                nn.Sequential(conv(64, 96, stride=2), basic_block(96), basic_block(96)),
            ]
        )
        self.laterals = nn.ModuleList([conv(64, 32, 1), conv(96, 64, 1)])
        self.necks = nn.ModuleList(conv(width, width) for width in widths)
        heads = [nn.Conv2d(width, 5, 1) for width in widths]
        for head in heads:
            nn.init.normal_(head.weight, std=0.01)
            head.bias = nn.Parameter(torch.tensor([-4.5, 0, 0, 0, 0]))  # nearly every cell is background
        self.heads = nn.ModuleList(heads)

    def forward(self, pictures: Tensor) -> Tensor:
        maps = self.stem((planar(pictures) - 128) / 64)
        levels = []
        for stage in self.stages:
            maps = stage(maps)
            levels.append(maps)
        levels[2] = self.necks[2](levels[2])
        for level in (1, 0):
            context = functional.interpolate(self.laterals[level](levels[level + 1]), scale_factor=2.0)
            levels[level] = self.necks[level](levels[level] + context)
        cells = [head(maps).permute(0, 2, 3, 1).flatten(1, 2) for head, maps in zip(self.heads, levels, strict=True)]
        return torch.cat(cells, 1).float()
