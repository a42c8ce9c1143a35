"""How the reviewer does on a prepared set's validation faces, as they are made smaller or blurred, or turn away."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import cv2
import numpy as np

from facesieve.engines.bundle import load_classifier
from facesieve.engines.classifier import Classifier
from facesieve.kernels.resample import Image
from facesieve.kernels.sharpness import sharpness
from facesieve.training.degrade import blur, rescale
from facesieve.training.face_pairs import View
from facesieve.training.metrics import auc
from facesieve.training.prepared import PreparedSet, Sample


def _blurred(crop: Image, share: float) -> Image:
    return blur(crop, share * len(crop))


_TREATMENTS: dict[str, Callable[[Image], Image]] = {
    "as stored": lambda crop: crop,
    **{f"{side} px": partial(rescale, side=side) for side in (64, 48, 32)},
    **{f"blur of {share:.0%}": partial(_blurred, share=share) for share in (0.01, 0.02, 0.04)},
}
# How far the nose lies from the middle of the eyes, in eye distances. At 0.5 it is under one eye.
_TURNS = ((0.0, 0.25), (0.25, 0.5), (0.5, 1.0), (1.0, np.inf))


def _turn(yunet: cv2.FaceDetectorYN, crop: Image) -> float:
    """By YuNet's landmarks. Not a number where it finds no face."""
    faces = yunet.detect(np.pad(rescale(crop, 96)[..., ::-1], ((32, 32), (32, 32), (0, 0))))[1]
    if faces is None:
        return np.nan
    right, left, nose = faces[0, 4:10].reshape(3, 2)
    across = left - right
    return float(abs((nose - (left + right) / 2) @ across) / max(float(across @ across), 1))


def _summary(network: Classifier, crops: list[Image], fake: list[bool]) -> str:
    logits, sharp = network(crops), np.percentile([sharpness(crop) for crop in crops], [5, 50, 95]).round(2)
    leaning = (logits[np.logical_not(fake)] > 0).mean()
    return (
        f"AUC {auc(fake, logits):.2f}; {leaning:.0%} of {fake.count(False)} real faces lean to fake; "
        f"sharpness {sharp} at the 5th, 50th and 95th percentile"
    )


@click.command(help=__doc__)
@click.argument("prepared", type=click.Path(exists=True, path_type=Path))
@click.option("--model", default="icaps-dino", show_default=True)
@click.option("--faces", default=300, show_default=True, help="Of each class.")
@click.option(
    "--yunet", type=click.Path(exists=True), help="YuNet's ONNX file, to sort the faces by how far they turn."
)
def main(prepared: Path, model: str, faces: int, yunet: str | None) -> None:
    bundle, data = load_classifier(model), PreparedSet(prepared)
    entry, validation = bundle.manifest.reviewer or bundle.manifest.scorer, data.samples("validation")
    network, zoom = Classifier(bundle.folder, entry), entry.crop.scale / data.about.crop.scale

    def judge(name: str, among: list[Sample], treat: Callable[[Image], Image]) -> None:
        samples = [sample for fake in (False, True) for sample in [s for s in among if s.fake == fake][:faces]]
        crops = [View.of(treat(data.picture(sample)), zoom).crop(entry.input_size) for sample in samples]
        fake = [sample.fake for sample in samples]
        click.echo(f"{name}: {_summary(network, crops, fake) if len(set(fake)) == 2 else 'too few faces'}")

    for name, treat in _TREATMENTS.items():
        judge(name, validation, treat)
    if yunet:
        landmarks = cv2.FaceDetectorYN.create(yunet, "", (160, 160), 0.3)
        turns = [_turn(landmarks, data.picture(sample)) for sample in validation]
        for least, most in _TURNS:
            turned = [sample for sample, turn in zip(validation, turns, strict=True) if least <= turn < most]
            judge(f"turned by {least} to {most}", turned, _TREATMENTS["as stored"])


if __name__ == "__main__":
    main()
