"""Convolution blocks that the networks share."""

import torch
from torch import Tensor, nn


def planar(pictures: Tensor) -> Tensor:
    """uint8 pictures (n, height, width, 3) as float (n, 3, height, width), still from 0 to 255."""
    return pictures.float().permute(0, 3, 1, 2)


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, *, relu: bool = True) -> nn.Sequential:
    layers = [nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False), nn.BatchNorm2d(outputs)]
    return nn.Sequential(*layers, *([nn.ReLU(inplace=True)] if relu else []))


class Scorer(nn.Module):
    """A network that gives the log-odds of a fake for uint8 crops (n, size, size, 3) and a measure of their texture."""

    channels: int
    grid: int

    def score(self, crops: Tensor, texture: Tensor) -> tuple[Tensor, Tensor]:
        """The log-odds, and the maps (n, channels, grid, grid) that can learn from a teacher's features."""
        raise NotImplementedError

    def forward(self, crops: Tensor, texture: Tensor) -> Tensor:
        return self.score(crops, texture)[0]


class Residual(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.body = body
        self.shortcut = shortcut

    def forward(self, maps: Tensor) -> Tensor:
        return torch.relu(self.body(maps) + self.shortcut(maps))


def basic_block(channels: int) -> Residual:
    return Residual(nn.Sequential(conv(channels, channels), conv(channels, channels, relu=False)), nn.Identity())


def bottleneck(inputs: int, outputs: int) -> Residual:
    narrow = outputs // 4
    body = nn.Sequential(conv(inputs, narrow, 1), conv(narrow, narrow), conv(narrow, outputs, 1, relu=False))
    return Residual(body, conv(inputs, outputs, 1, relu=False))
