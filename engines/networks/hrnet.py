"""HRNet-W18-small with the head of iCaps-Dfake: no pooling, and 512 maps at a sixteenth of the input's size."""

import torch
from torch import Tensor, nn

from facesieve.engines.networks.blocks import basic_block, bottleneck, conv

WIDTHS = (16, 32, 64, 128)
MAPS = 512
STRIDE = 16


def _bridge(source: int, target: int) -> nn.Module:
    """Brings one branch to the resolution and width of another."""
    if source == target:
        return nn.Identity()
    if source > target:
        narrow = conv(WIDTHS[source], WIDTHS[target], 1, relu=False)
        return nn.Sequential(narrow, nn.Upsample(scale_factor=2 ** (source - target)))
    steps = [conv(WIDTHS[source], WIDTHS[source], stride=2) for _ in range(target - source - 1)]
    return nn.Sequential(*steps, conv(WIDTHS[source], WIDTHS[target], stride=2, relu=False))


class _Stage(nn.Module):
    """Two residual blocks on each branch, then every output is the sum of all branches."""

    def __init__(self, branches: int, outputs: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(nn.Sequential(basic_block(w), basic_block(w)) for w in WIDTHS[:branches])
        self.bridges = nn.ModuleList(_bridge(s, t) for t in range(outputs) for s in range(branches))

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        branches = [branch(maps) for branch, maps in zip(self.branches, inputs, strict=True)]
        count = len(branches)
        parts = [bridge(branches[index % count]) for index, bridge in enumerate(self.bridges)]
        return [torch.relu(sum(parts[at + 1 : at + count], parts[at])) for at in range(0, len(parts), count)]


class HRNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(conv(3, 64, stride=2), conv(64, 64, stride=2), bottleneck(64, 128))
        self.first = conv(128, WIDTHS[0])
        self.forks = nn.ModuleList(conv(a, b, stride=2) for a, b in zip((128, 32, 64), WIDTHS[1:], strict=True))
        self.stages = nn.ModuleList([_Stage(2, 2), _Stage(3, 3), _Stage(4, 3)])
        self.widen = nn.ModuleList(bottleneck(width, 8 * width) for width in WIDTHS[:3])
        self.descend = nn.ModuleList([conv(128, 256, stride=2), conv(256, MAPS, stride=2)])

    def forward(self, pictures: Tensor) -> Tensor:
        coarsest = self.stem(pictures)
        branches = [self.first(coarsest)]
        for fork, stage in zip(self.forks, self.stages, strict=True):
            branches = stage([*branches, fork(coarsest)])
            coarsest = branches[-1]
        maps: Tensor = self.widen[0](branches[0])
        for index, descend in enumerate(self.descend, 1):
            maps = descend(maps) + self.widen[index](branches[index])
        return maps
