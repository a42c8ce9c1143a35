"""Trains iCaps-Dfake whole, or without one of its parts, and prints its AUC on every validation crop of each set."""

from pathlib import Path
from unittest import mock

import click
import msgspec
import torch
from torch import Tensor, nn

from facesieve.engines.networks import hrnet
from facesieve.engines.networks.icaps import ICaps
from facesieve.kernels.lbp import PLANES
from facesieve.training import classification, fit
from facesieve.training.recipe import Recipe, read_recipe


class WithoutLbp(ICaps):
    def score(self, crops: Tensor, texture: Tensor) -> tuple[Tensor, Tensor]:
        return super().score(crops, torch.zeros_like(texture))


class WithoutCapsules(ICaps):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        pooled = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(hrnet.MAPS + PLANES, 2))
        self.head = pooled  # type: ignore[assignment]


_VARIANTS = {"whole": ICaps, "no-lbp": WithoutLbp, "no-capsules": WithoutCapsules}


@click.command(help=__doc__)
@click.argument("variant", type=click.Choice(list(_VARIANTS)))
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True, help="The recipe's sets.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="The run's folder.")
@click.option("--teacher", default="icaps-dino", show_default=True)
@click.option("--steps", default=2000, show_default=True)
@click.option("--loaders", default=4, show_default=True)
def main(variant: str, data: Path, out: Path, teacher: str, steps: int, loaders: int) -> None:
    shipped = read_recipe("icaps")
    assert isinstance(shipped, Recipe)
    recipe = msgspec.structs.replace(shipped, steps=steps, batch=128, teacher=teacher)
    with (
        mock.patch.object(fit, "new_network", lambda _, size, __: _VARIANTS[variant](size)),
        mock.patch.object(fit, "_VALIDATIONS", 1),
        mock.patch.object(classification, "_VALIDATION_FACES", 10**6),
    ):
        fit.fit(recipe, data, out, fit.Resources(loaders), click.echo)


if __name__ == "__main__":
    main()
