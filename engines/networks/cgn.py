"""The capsule graph network: patch features of a crop and its Gabor responses, a dual graph, and three capsules."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from facesieve.engines.networks.blocks import Scorer, basic_block, conv, planar
from facesieve.engines.networks.graphs import DualGraph, k_means
from facesieve.kernels.gabor import ORIENTATIONS

_FEATURES = 128
_NODES_A_SIDE = 4
_NEIGHBOURS = 3
_PASSES = 2  # of k-means, and of routing
_PRIMARIES, _PRIMARY_SIZE, _OUTPUT_SIZE = 3, 8, 4
_NOISE = 0.01


def squash(vectors: Tensor) -> Tensor:
    """Equation 10, along the last axis."""
    squared = vectors.square().sum(-1, keepdim=True)
    return vectors * (squared + 1e-6).sqrt() / (1 + squared)


def statistical_pooling(maps: Tensor) -> Tensor:
    """From (n, channels, nodes) to each channel's mean and deviation, as (n, 2, channels)."""
    mean = maps.mean(2, keepdim=True)
    return torch.stack([mean.squeeze(2), ((maps - mean).square().mean(2) + 1e-4).sqrt()], 1)


def fake_log_odds(outputs: Tensor) -> Tensor:
    """Of equation 12: a softmax over the capsules of (n, real or fake, size), and its mean over their dimensions."""
    shares = outputs.softmax(1).mean(2).clamp(min=1e-4).log()
    return shares[:, 1] - shares[:, 0]


class _Primary(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        widths = ((inputs, 64), (64, 16))
        self.nodes = nn.Sequential(*(m for a, b in widths for m in (nn.Conv1d(a, b, 1), nn.BatchNorm1d(b), nn.ReLU())))
        self.pooled = nn.Sequential(
            nn.Conv1d(2, 8, 5, 2, 2), nn.BatchNorm1d(8), nn.Conv1d(8, 1, 3, 1, 1), nn.BatchNorm1d(1)
        )

    def forward(self, nodes: Tensor) -> Tensor:
        capsule: Tensor = self.pooled(statistical_pooling(self.nodes(nodes.transpose(1, 2))))
        return capsule


class Routing(nn.Module):
    """Algorithm 2: from primary capsules (n, 3, 8) to the output capsules (n, real or fake, 4)."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(2, _PRIMARIES, _PRIMARY_SIZE, _OUTPUT_SIZE) * 0.5)

    def forward(self, primaries: Tensor) -> Tensor:
        weight = self.weight + _NOISE * torch.randn_like(self.weight) if self.training else self.weight
        votes = (squash(primaries)[:, None, :, :, None] * weight).sum(3)
        agreement = torch.zeros_like(votes[..., :1])
        for _ in range(_PASSES):
            outputs = squash((agreement.softmax(1) * votes).sum(2))
            agreement = agreement + (votes * outputs.unsqueeze(2)).sum(3, keepdim=True)
        return outputs


class CapsuleGraph(Scorer):
    """Takes uint8 crops (n, size, size, 3) and their Gabor magnitudes (n, size, size, 4)."""

    channels = 2 * _FEATURES

    def __init__(self, size: int) -> None:
        super().__init__()
        if size % 32:
            raise ValueError(f"the capsule graph network takes a multiple of 32 pixels, not {size}")
        self.grid = size // 16
        stem = [conv(3 + ORIENTATIONS, 32, stride=2), conv(32, 64, stride=2), basic_block(64)]
        self.fine = nn.Sequential(*stem, conv(64, _FEATURES, stride=2), basic_block(_FEATURES))
        self.coarse = nn.Sequential(conv(_FEATURES, self.channels, stride=2), basic_block(self.channels))
        self.context = conv(self.channels, _FEATURES, 1, relu=False)
        self.dual = DualGraph(_FEATURES, _NEIGHBOURS)
        self.primaries = nn.ModuleList(_Primary(2 * _FEATURES) for _ in range(_PRIMARIES))
        self.routing = Routing()
        # Squashed capsules are shorter than 1, which alone would hold equation 12 between 0.27 and 0.73.
        self.gain = nn.Parameter(torch.tensor([4.0]))

    def score(self, crops: Tensor, texture: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine(torch.cat([planar(crops) / 255 - 0.5, planar(texture) / 255], 1))
        maps = self.coarse(fine)
        patches = fine + functional.interpolate(self.context(maps), scale_factor=2.0)
        with torch.autocast(crops.device.type, enabled=False):  # the graph turns on close comparisons
            patches = patches.float()
            seeds = functional.avg_pool2d(patches, 2 * self.grid // _NODES_A_SIDE)
            points, centres = (part.flatten(2).transpose(1, 2) for part in (patches, seeds))
            nodes = self.dual(k_means(points, centres, _PASSES))
            outputs = self.routing(torch.cat([primary(nodes) for primary in self.primaries], 1))
            return fake_log_odds(self.gain * outputs), maps
