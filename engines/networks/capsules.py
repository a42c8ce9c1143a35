"""Matrix capsules with inverted dot-product attention routing (Tsai et al., 2020), in two passes.

Parents start at zero, so the first pass routes uniformly, and a layer's votes add up to one product. The second pass
is concurrent: each layer reads the first pass's children, so only the class layer's update reaches the logits. The
convolutional layers therefore never form their votes, and the result is the same as if they did.
"""

import torch
from torch import Tensor, nn

CAPSULES = 32
SIDE = 4
POSE = SIDE * SIDE
CLASSES = 2


class ConvCapsules(nn.Module):
    """A 3x3 layer over poses (n, height, width, capsule, 16)."""

    def __init__(self, stride: int, padding: int) -> None:
        super().__init__()
        # Each row of a pose meets the same 4x4 matrices, so the rows are a batch for one convolution.
        self.votes = nn.Conv2d(CAPSULES * SIDE, CAPSULES * SIDE, 3, stride, padding, bias=False)
        nn.init.normal_(self.votes.weight, std=0.1)
        self.norm = nn.LayerNorm(POSE)

    def forward(self, poses: Tensor) -> Tensor:
        _, height, width, _, _ = poses.shape
        rows = poses.reshape(-1, height * width, CAPSULES, SIDE, SIDE).permute(0, 3, 1, 2, 4)
        summed = self.votes(rows.reshape(-1, height, width, CAPSULES * SIDE).permute(0, 3, 1, 2)) / CAPSULES
        _, _, height, width = summed.shape
        rows = summed.permute(0, 2, 3, 1).reshape(-1, SIDE, height * width, CAPSULES, SIDE)
        parents: Tensor = self.norm(rows.permute(0, 2, 3, 1, 4).reshape(-1, height, width, CAPSULES, POSE))
        return parents


class ClassCapsules(nn.Module):
    """One capsule for each class, from poses (n, child, 16)."""

    def __init__(self, children: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(children, SIDE, CLASSES * SIDE) * 0.05)
        self.norm = nn.LayerNorm(POSE)

    def forward(self, poses: Tensor) -> Tensor:
        children = poses.shape[1]
        votes = poses.reshape(-1, children, SIDE, SIDE) @ self.weight  # equation 1
        votes = votes.reshape(-1, children, SIDE, CLASSES, SIDE).permute(0, 3, 1, 2, 4)
        votes = votes.reshape(-1, CLASSES, children, POSE)
        parents = self.norm(votes.sum(2) / CLASSES)
        agreement = parents.unsqueeze(2) @ votes.transpose(2, 3) / SIDE  # equation 2
        routed: Tensor = self.norm((agreement.softmax(1) @ votes).squeeze(2))  # equations 3 to 5
        return routed


class CapsuleHead(nn.Module):
    """From maps (n, channels, grid, grid) to the logits of real and fake."""

    def __init__(self, channels: int, grid: int) -> None:
        super().__init__()
        self.primary = nn.Conv2d(channels, CAPSULES * POSE, 1, bias=False)
        self.norm = nn.LayerNorm(POSE)
        self.layers = nn.Sequential(ConvCapsules(stride=2, padding=1), ConvCapsules(stride=1, padding=0))
        self.classes = ClassCapsules(((grid + 1) // 2 - 2) ** 2 * CAPSULES)
        self.readout = nn.Linear(POSE, 1)

    def forward(self, maps: Tensor) -> Tensor:
        poses = self.norm(self.primary(maps).permute(0, 2, 3, 1).unflatten(3, (CAPSULES, POSE)))
        logits: Tensor = self.readout(self.classes(self.layers(poses).flatten(1, 3)))
        return logits.squeeze(2)
