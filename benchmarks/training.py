"""Times the shipped recipes, with their augmentation and teachers, on sets made from the sample portrait."""

import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec
import torch

from facesieve.kernels.resample import resample
from facesieve.pipeline.cores import usable_cores
from facesieve.pipeline.sample_media import FACE, portrait, tampered_portrait
from facesieve.training.fit import Resources, fit
from facesieve.training.prepared import STORED_CROP, About, Kind, PreparedSet, encode
from facesieve.training.recipe import Recipe, read_recipe

_STEPS = 64
_CROP_SIDE = 176  # as in the public sets


def _made_up_set(path: Path, kind: Kind) -> Path:
    prepared = PreparedSet(path, About(kind, "portrait", "public domain"))
    for fake, image in ((False, portrait()), (True, tampered_portrait())):
        if kind == "faces":
            picture = encode(resample(image, STORED_CROP.region(FACE), _CROP_SIDE, _CROP_SIDE), kind)
        else:
            picture = encode(image, kind, [[*FACE, 1]])
        prepared.add(f"{fake}", "portrait", "train", fake, [picture])
    prepared.commit()
    return path


def training_speeds() -> Iterator[tuple[str, float]]:
    """Images a second, with the cores shared as `facesieve-train fit` shares them."""
    loaders = usable_cores() // 2
    torch.set_num_threads(usable_cores() - loaders)
    for name in ("yolo", "icaps", "cgn", "reviewer"):
        recipe = read_recipe(name)
        assert isinstance(recipe, Recipe)
        with tempfile.TemporaryDirectory() as folder:
            run = Path(folder)
            data = _made_up_set(run / "set.sqlite", "scenes" if name == "yolo" else "faces")
            fit(msgspec.structs.replace(recipe, steps=_STEPS), data, run, Resources(loaders), lambda _: None)
            lines = (run / "log.jsonl").read_text(encoding="utf-8").splitlines()
            yield name, statistics.median(json.loads(line)["images a second"] for line in lines[1:])
