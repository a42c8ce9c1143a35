"""How the reviewer does on a prepared set's validation faces, as they are made smaller or blurred."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np

from facesieve.engines.bundle import load_classifier
from facesieve.engines.classifier import Classifier
from facesieve.kernels.resample import Image
from facesieve.kernels.sharpness import sharpness
from facesieve.training.degrade import blur, rescale
from facesieve.training.face_pairs import View
from facesieve.training.metrics import auc
from facesieve.training.prepared import PreparedSet


def _blurred(crop: Image, share: float) -> Image:
    return blur(crop, share * len(crop))


_TREATMENTS: dict[str, Callable[[Image], Image]] = {
    "as stored": lambda crop: crop,
    **{f"{side} px": partial(rescale, side=side) for side in (64, 48, 32)},
    **{f"blur of {share:.0%}": partial(_blurred, share=share) for share in (0.01, 0.02, 0.04)},
}


@click.command(help=__doc__)
@click.argument("prepared", type=click.Path(exists=True, path_type=Path))
@click.option("--model", default="icaps-dino", show_default=True)
@click.option("--faces", default=120, show_default=True, help="Of each class.")
def main(prepared: Path, model: str, faces: int) -> None:
    bundle, data = load_classifier(model), PreparedSet(prepared)
    entry, validation = bundle.manifest.reviewer or bundle.manifest.scorer, data.samples("validation")
    network, zoom = Classifier(bundle.folder, entry), entry.crop.scale / data.about.crop.scale
    samples = [sample for fake in (False, True) for sample in [s for s in validation if s.fake == fake][:faces]]
    fake = np.array([sample.fake for sample in samples])
    for name, treat in _TREATMENTS.items():
        crops = [View.of(treat(data.picture(sample)), zoom).crop(entry.input_size) for sample in samples]
        logits, sharp = network(crops), np.percentile([sharpness(crop) for crop in crops], [5, 50, 95]).round(2)
        click.echo(
            f"{name}: AUC {auc(fake, logits):.2f}; {(logits[~fake] > 0).mean():.0%} of real faces lean to fake; "
            f"sharpness {sharp} at the 5th, 50th and 95th percentile"
        )


if __name__ == "__main__":
    main()
