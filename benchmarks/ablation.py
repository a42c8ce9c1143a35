"""What LBP and the capsules add to a trained iCaps-Dfake: its AUC on a prepared set's validation crops without each."""

from pathlib import Path

import click
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from facesieve.engines.bundle import load_classifier
from facesieve.engines.networks.blocks import Scorer
from facesieve.engines.networks.loading import load_network
from facesieve.training.classification import tensors
from facesieve.training.face_pairs import View
from facesieve.training.metrics import auc
from facesieve.training.prepared import PreparedSet, Split

_BATCH = 32


def _linear_head(features: Tensor, fake: Tensor) -> nn.Module:
    """A logistic regression, with a ridge."""
    head = nn.Sequential(nn.BatchNorm1d(features.shape[1], affine=False, momentum=1), nn.Linear(features.shape[1], 1))
    optimizer = torch.optim.AdamW(head.parameters(), 0.01, weight_decay=0.5)
    for _ in range(500):
        optimizer.zero_grad()
        functional.binary_cross_entropy_with_logits(head(features)[:, 0], fake.float()).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
    return head.eval()


@torch.no_grad()
def _run(network: Scorer, crops: Tensor, texture: Tensor) -> tuple[Tensor, Tensor]:
    """The log-odds, and the mean of each of HRNet's maps."""
    outputs = (network.score(crops[at : at + _BATCH], texture[at : at + _BATCH]) for at in range(0, len(crops), _BATCH))
    logits, means = zip(*((logits, maps.mean((2, 3))) for logits, maps in outputs), strict=True)
    return torch.cat(logits), torch.cat(means)


@click.command(help=__doc__)
@click.argument("prepared", type=click.Path(exists=True, path_type=Path))
@click.option("--model", default="icaps", show_default=True)
@click.option("--faces", default=1200, show_default=True, help="Of each class, to fit on and to measure on.")
def main(prepared: Path, model: str, faces: int) -> None:
    torch.manual_seed(0)
    bundle, data = load_classifier(model), PreparedSet(prepared)
    entry = bundle.manifest.scorer
    network, zoom = load_network(bundle.folder, entry), entry.crop.scale / data.about.crop.scale
    assert isinstance(network, Scorer)

    def inputs(split: Split) -> tuple[Tensor, Tensor, Tensor]:
        samples = data.samples(split)
        chosen = [sample for fake in (False, True) for sample in [s for s in samples if s.fake == fake][:faces]]
        crops = np.stack([View.of(data.picture(sample), zoom).crop(entry.input_size) for sample in chosen])
        batch = tensors(entry.architecture, crops)
        return batch["crops"], batch["texture_input"], torch.tensor([sample.fake for sample in chosen])

    crops, texture, fake = inputs("train")
    usual_texture, head = texture.float().mean(0), _linear_head(_run(network, crops, texture)[1], fake)
    crops, texture, fake = inputs("validation")
    whole, means = _run(network, crops, texture)
    variants = {
        "whole": whole,
        "every face given the mean LBP histograms": _run(network, crops, usual_texture.expand(texture.shape))[0],
        "a linear head on HRNet's mean maps, in place of LBP and the capsules": head(means).detach()[:, 0],
    }
    for name, logits in variants.items():
        click.echo(f"{name}: AUC {auc(fake.numpy(), logits.numpy()):.3f}")


if __name__ == "__main__":
    main()
