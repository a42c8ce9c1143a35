"""The `facesieve-train` command. Each subcommand imports what it needs when it runs: PyTorch is slow to load."""

import contextlib
import fnmatch
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgspec

from facesieve.engines.bundle import Bundle, ClassifierManifest, load_classifier
from facesieve.pipeline.cli.common import Refusal, refusing
from facesieve.pipeline.cores import usable_cores
from facesieve.pipeline.models import calibration_of, choose_detector
from facesieve.pipeline.tasks import Setup
from facesieve.training.layouts import face_items, scene_items
from facesieve.training.prepared import About, PreparedSet
from facesieve.training.recipe import CascadeRecipe, read_recipe

_EXISTING = click.Path(exists=True, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)
_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)
_SKIPPED_SHOWN = 20
_workers = click.option("--workers", type=click.IntRange(1), default=usable_cores, show_default="one for each core")
_detector = click.option("--detector", metavar="NAME_OR_DIR", help="The default is that of `analyze`.")
_data = click.option(
    "--data", type=_EXISTING, required=True, help="The folder of the recipe's sets, or one set for all."
)


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    with refusing(ValueError, OSError):
        try:
            yield
        except ModuleNotFoundError as error:
            raise Refusal(f"{error.name} is not installed: install facesieve with its extra `train`") from error


def _warn(text: str) -> None:
    click.echo(text, err=True)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.pass_context
def main(context: click.Context) -> None:
    """Train, export, calibrate and evaluate facesieve's models."""
    context.with_resource(_plain_errors())


@main.command()
@click.argument("source", type=_EXISTING)
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--scenes", is_flag=True, help="Keep whole pictures with their faces' boxes, to train a detector.")
@click.option("--terms", default="not stated", help="Whose data this is, and on what terms. Bundles repeat it.")
@click.option("--frames", type=click.IntRange(1), default=16, help="Frames to take from each video.")
@click.option("--exclude", metavar="PATTERN", multiple=True, help="Leave out matching paths, such as '*/c40/*'.")
@click.option("--detector", metavar="NAME_OR_PATH", default="yolo", help="Ours, a bundle, or YuNet's ONNX file.")
@_workers
def prepare(
    source: Path,
    out: Path,
    scenes: bool,
    terms: str,
    frames: int,
    exclude: tuple[str, ...],
    detector: str,
    workers: int,
) -> None:
    """Cut the faces of SOURCE, a folder or a label table, into the data set OUT (NAME.sqlite)."""
    from facesieve.training.cutting import Cutter
    from facesieve.training.prepare import prepare

    items = scene_items(source) if scenes else face_items(source)
    items = [item for item in items if not any(fnmatch.fnmatch(item.path.as_posix(), pattern) for pattern in exclude)]
    out.parent.mkdir(parents=True, exist_ok=True)
    prepared = PreparedSet(out, About("scenes" if scenes else "faces", out.stem, terms))
    prepare(
        items, source if source.is_dir() else source.parent, prepared, Cutter(prepared.about, detector, frames), workers
    )
    skipped = [f"{name}: {reason}" for name, reason in prepared.sources().items() if reason]
    listing = out.with_suffix(".skipped.txt")
    listing.unlink(missing_ok=True)
    for line in skipped[:_SKIPPED_SHOWN]:
        _warn(f"skipped {line}")
    if len(skipped) > _SKIPPED_SHOWN:
        listing.write_text("\n".join(skipped) + "\n", encoding="utf-8")
        _warn(f"skipped {len(skipped)} files in all, which {listing} lists")
    for split in ("train", "validation"):
        counts = Counter(sample.fake for sample in prepared.samples(split))
        click.echo(
            f"{split}: "
            + (f"{counts.total()} scenes" if scenes else f"{counts[False]} real and {counts[True]} fake faces")
        )
    if len(skipped) == len(prepared.sources()):
        raise click.ClickException("no file gave anything to train on")


@main.command()
@click.argument("recipe")
@_data
@click.option("--out", "run", type=_FOLDER, required=True, help="Holds the checkpoint. A run that is there goes on.")
@click.option("--steps", type=click.IntRange(1), help="In place of the recipe's.")
@click.option("--start-from", metavar="NAME_OR_DIR", help="Fine-tune this bundle's or run's network.")
@click.option("--teacher", metavar="NAME_OR_DIR", help="Learn from this bundle's or run's reviewer.")
@click.option("--loaders", type=click.IntRange(0), default=lambda: usable_cores() // 2, show_default="half the cores")
@click.option("--compile", "compiled", is_flag=True, help="Use torch.compile, which needs a C++ compiler.")
def fit(recipe: str, data: Path, run: Path, loaders: int, compiled: bool, **changes: Any) -> None:
    """Train a network or a cascade by RECIPE: a TOML file, or the name of a shipped one."""
    chosen, changes = read_recipe(recipe), {key: value for key, value in changes.items() if value}
    if isinstance(chosen, CascadeRecipe):
        from facesieve.training.cascade_fit import fit_cascade

        if changes:
            raise ValueError(f"a cascade takes no --{next(iter(changes)).replace('_', '-')}")
        return fit_cascade(chosen, data, run, click.echo)

    import torch

    from facesieve.training.fit import Resources, fit

    torch.set_num_threads(max(1, min(torch.get_num_threads(), usable_cores() - loaders)))
    fit(msgspec.structs.replace(chosen, **changes), data, run, Resources(loaders, compiled), click.echo)


@main.command()
@click.argument("runs", metavar="RUN...", type=_EXISTING, nargs=-1, required=True)
@_data
@click.option("--out", type=_FOLDER, required=True, help="The new bundle. The folder's name is the model's.")
@click.option(
    "--with", "others", metavar="NAME_OR_DIR", help="Take the scorer or reviewer that no run gives from here."
)
def export(runs: tuple[Path, ...], data: Path, out: Path, others: str | None) -> None:
    """Write a detector's run, or a scorer's and a reviewer's, as a bundle."""
    from facesieve.training.export import export

    export(list(runs), data, out, others, click.echo)
    click.echo(f"wrote {out}")


@main.command()
@click.argument("model")
@click.argument("source", type=_EXISTING)
@click.option("--false-alarm-rate", type=_SHARE, default=0.05, help="The share of real videos that may be flagged.")
@click.option("--fake-share", type=_SHARE, default=0.5, help="The share of fakes that the probabilities assume.")
@click.option("--out", type=_FOLDER, help="Write a calibrated copy here, and leave MODEL as it is.")
@click.option("--results", type=_FOLDER, help="Write the cross-validated metrics and plots here.")
@click.option("--describe", metavar="TEXT", help="What the bundle says it was calibrated on.  [default: SOURCE's name]")
@_detector
@_workers
def calibrate(
    model: str,
    source: Path,
    out: Path | None,
    results: Path | None,
    describe: str | None,
    detector: str | None,
    workers: int,
    **aims: float,
) -> None:
    """Set MODEL's probabilities and thresholds from SOURCE: labelled media that it was not trained on."""
    from facesieve.training.calibrate import Goal, calibrate, cross_validated, without_reviews
    from facesieve.training.evaluate import Results, add_files
    from facesieve.training.evaluation_output import present
    from facesieve.training.observe import observe

    bundle = load_classifier(model)
    if out is None and bundle.folder != Path(model).resolve():
        raise ValueError(f"{model} is a shipped model: name a folder for the calibrated copy with --out")
    if out and out.exists() and any(out.iterdir()):
        raise ValueError(f"{out} is not empty: a bundle is written to a new folder")
    files, manifest = (
        observe(Setup(choose_detector(detector, bundle), bundle), face_items(source), workers, _warn),
        bundle.manifest,
    )
    for key in ("calibration", "reviewed_calibration") if manifest.reviewer else ("calibration",):
        seen = files if key == "reviewed_calibration" else without_reviews(files)
        description = describe or source.resolve().name
        goal = Goal(
            **aims,
            face_limits=manifest.face_limits,
            description=description,
            earlier=getattr(manifest, key),
        )
        manifest = msgspec.structs.replace(manifest, **{key: calibrate(seen, goal)})
    _write(Bundle(bundle.folder, manifest), out)
    held_out = Results()
    try:
        add_files(held_out, cross_validated(seen, goal), manifest.face_limits)
    except ValueError as error:
        _warn(f"this calibration cannot be cross-validated, since with a fifth of the files left out, {error}")
    else:
        click.echo(f"Each file judged by a calibration made without it:\n{present(held_out.tables(), results)}")


def _write(bundle: Bundle[ClassifierManifest], out: Path | None) -> None:
    if out:
        bundle.copy_weights(out)
        bundle = Bundle(out, msgspec.structs.replace(bundle.manifest, name=out.resolve().name))
    bundle.save()
    click.echo(f"calibrated {bundle.folder}")


@main.command()
@click.argument("model")
@click.argument("sources", metavar="SOURCE...", type=_EXISTING, nargs=-1, required=True)
@click.option("--results", type=_FOLDER, help="Write metrics.json, roc.png and calibration.png here.")
@_detector
@_workers
def evaluate(model: str, sources: tuple[Path, ...], results: Path | None, detector: str | None, workers: int) -> None:
    """Measure MODEL on labelled media, or on the validation part of prepared sets. Scenes measure the detector."""
    from facesieve.engines.detector import Detector
    from facesieve.training.detector_metrics import tally_scenes
    from facesieve.training.evaluate import Results, add_crops, add_files
    from facesieve.training.evaluation_output import present
    from facesieve.training.observe import observe

    bundle, found = load_classifier(model), Results()
    finder, calibration = choose_detector(detector, bundle), calibration_of(bundle)
    for source in sources:
        if source.suffix != ".sqlite":
            files = observe(Setup(finder, bundle), face_items(source), workers, _warn)
            add_files(found, ((file, calibration) for file in files), bundle.manifest.face_limits)
        elif (prepared := PreparedSet(source)).about.kind == "faces":
            add_crops(found, bundle, prepared)
        else:
            tally = tally_scenes(Detector.load(finder), prepared)
            precision, recall = tally.at(finder.manifest.sure_above)
            click.echo(
                f"{prepared.about.name}: of {tally.faces} faces, the detector finds {recall:.3f} at precision "
                f"{precision:.3f}, and could find {tally.recall_at(0.95):.3f} at precision 0.95"
            )
    if tables := found.tables():
        click.echo(present(tables, results))
