"""Our Viola-Jones cascade beside OpenCV 4's default one: recall at equal false hits, and time on one core.

Both search the same small copy of each picture, in turn. SCENES is a prepared set, whose validation split is used.
In CLIPS, the faces are those that the shipped YOLO finds.
"""

import json
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import cv2
import numpy as np
from numpy.typing import NDArray

from facesieve.engines import viola_jones
from facesieve.engines.bundle import ModelError, load_detector
from facesieve.engines.detector import Detector
from facesieve.engines.picture import Picture, RgbPicture
from facesieve.kernels.boxes import Boxes, Region, overlaps
from facesieve.kernels.cascade import Cascade
from facesieve.pipeline.media.decode import SpanDecoder
from facesieve.pipeline.media.folders import media_files
from facesieve.pipeline.media.probe import probe
from facesieve.training.detector_metrics import DetectionTally
from facesieve.training.prepared import PreparedSet, Split

_SMALLEST = 28  # pixels of the small copy; lower faces and boxes count neither way
_FALSE_HITS = (0.02, 0.1, 0.5)  # a picture
_OPENCV_STEPS = (1.1, 1.19)  # between scales: its default, and ours
_FITTING_SCENES = 100

Found = tuple[Boxes, NDArray[np.float32], float]  # boxes and scores, best first, and seconds of processor time
Finder = Callable[[NDArray[np.uint8]], Found]


@dataclass(frozen=True)
class Frame:
    source: str
    overview: NDArray[np.uint8]
    faces: NDArray[np.float32]  # as `PreparedSet.boxes` gives them

    @classmethod
    def of(cls, source: str, picture: Picture, faces: NDArray[np.float32], pixels: int) -> Frame:
        width, height = viola_jones.ViolaJones.size(picture.width, picture.height, pixels)
        scales = np.array([width / picture.width, height / picture.height] * 2 + [1], np.float32)
        return cls(source, picture.view(Region(0, 0, picture.width, picture.height), width, height), faces * scales)


class _Tally(DetectionTally):
    def recall_with(self, false_hits: float) -> float:
        """Among equal scores the true hits come first, which favours OpenCV's whole-number scores."""
        correct = np.array([hit for _, hit in sorted(self._hits, reverse=True)], bool)
        return int(correct[np.cumsum(~correct) <= false_hits].sum()) / max(self.faces, 1)


class _OpenCv:
    """Scores a box by its number of neighbours."""

    def __init__(self, python: Path, step: float, scratch: Path) -> None:
        command = [str(python), "-P", str(Path(__file__).with_name("opencv_cascade.py")), str(step)]
        self.child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
        self._file = scratch / "picture.npy"
        self._shape = np.array([0, 0, 1, 1], np.float32)

    def fit_shape(self, frames: Iterable[Frame]) -> None:
        """Learn where a labelled box lies in its square ones, so that it loses nothing by another convention."""
        shapes = []
        for frame in frames:
            boxes = self(frame.overview)[0]
            for box, face in np.argwhere(overlaps(boxes, frame.faces[:, :4]) > 0.4):
                shapes.append((frame.faces[face, :4] - boxes[box] * (1, 1, 0, 0)) / boxes[box, 2])
        if shapes:
            self._shape = np.median(shapes, 0).astype(np.float32)

    def __call__(self, overview: NDArray[np.uint8]) -> Found:
        assert self.child.stdin and self.child.stdout
        np.save(self._file, overview)
        print(self._file, file=self.child.stdin)
        if not (answer := self.child.stdout.readline()):
            raise click.ClickException("OpenCV's cascade did not run")
        rows, neighbours, seconds = json.loads(answer)
        squares, scores = np.array(rows, np.float32).reshape(-1, 4), np.array(neighbours, np.float32)
        boxes = squares * np.array([1, 1, 0, 0], np.float32) + squares[:, 2:3] * self._shape
        order = np.argsort(-scores, kind="stable")
        return boxes[order], scores[order], seconds


def _ours(cascade: Cascade, overview: NDArray[np.uint8]) -> Found:
    started = time.process_time()
    return *viola_jones.ViolaJones(cascade)(overview[None], 0)[0], time.process_time() - started


def _scenes(prepared: PreparedSet, split: Split, pixels: int, most: int | None = None) -> Iterator[Frame]:
    for sample in prepared.samples(split)[:most]:
        yield Frame.of(sample.source, RgbPicture(prepared.picture(sample)), prepared.boxes(sample), pixels)


def _clip_frames(folder: Path, every: int, pixels: int) -> Iterator[Frame]:
    yolo = Detector.load(load_detector("yolo"))
    for path in media_files(folder):
        plan = probe(path, every)
        for _, picture in SpanDecoder(path, plan.spans[0], plan.still):
            found = yolo(picture)
            yield Frame.of(str(path.relative_to(folder)), picture, np.column_stack([found.boxes, found.sure]), pixels)


def _compare(title: str, frames: Iterable[Frame], finders: dict[str, Finder]) -> dict[str, list[bool]]:
    """Print a table. Returns, for each source's frames with a face, whether our cascade was sure of one."""
    tallies, seconds, count = {name: _Tally() for name in finders}, dict.fromkeys(finders, 0.0), 0
    seen = defaultdict(list)
    for frame in frames:
        count += 1
        for name, find in finders.items():
            boxes, scores, took = find(frame.overview)
            tallies[name].add(boxes, scores, frame.faces, 10 * _SMALLEST)
            seconds[name] += took
            if name == "facesieve" and frame.faces[:, 4].any():
                sure = boxes[scores >= viola_jones.SURE_ABOVE]
                seen[frame.source].append(bool((overlaps(sure, frame.faces[:, :4]) >= 0.5).any()))
    click.echo(f"\n{title}: {count} pictures, {tallies['facesieve'].faces} faces\n")
    click.echo(f"| cascade | {' | '.join(f'recall at {rate} false hits a picture' for rate in _FALSE_HITS)} | ms |")
    click.echo("|---" * (len(_FALSE_HITS) + 2) + "|")
    for name, tally in tallies.items():
        recalls = " | ".join(f"{tally.recall_with(rate * count):.1%}" for rate in _FALSE_HITS)
        click.echo(f"| {name} | {recalls} | {1000 * seconds[name] / max(count, 1):.1f} |")
    for name, level in (("sure", viola_jones.SURE_ABOVE), ("possible", viola_jones.POSSIBLE_ABOVE)):
        click.echo("\nOur {} boxes: precision {:.1%}, recall {:.1%}".format(name, *tallies["facesieve"].at(level)))
    return seen


def _report_clips(seen: dict[str, list[bool]]) -> None:
    shares = {source: float(np.mean(frames)) for source, frames in seen.items()}
    once, mostly = sum(share > 0 for share in shares.values()), sum(share >= 0.5 for share in shares.values())
    click.echo(f"\nOf {len(shares)} clips with a face, we are sure of it in {once}; in half the frames, in {mostly}.")
    for source, share in shares.items():
        if share < 0.5:
            click.echo(f"  {source}: {share:.0%} of {len(seen[source])} frames")


@click.command(help=__doc__)
@click.argument("scenes", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("clips", type=click.Path(exists=True, file_okay=False, path_type=Path), required=False)
@click.option("--detector", default="viola-jones", show_default=True, help="Or a cascade's bundle.")
@click.option("--opencv-python", type=click.Path(exists=True, path_type=Path), required=True, help="With OpenCV 4.")
@click.option("--pixels", type=click.IntRange(1), default=viola_jones.INPUT_PIXELS, show_default=True)
@click.option("--every", type=click.IntRange(1), default=30, show_default=True, help="In each clip's first span.")
def main(scenes: Path, clips: Path | None, detector: str, opencv_python: Path, pixels: int, every: int) -> None:
    cv2.setNumThreads(1)
    try:
        prepared, bundle = PreparedSet(scenes), load_detector(detector)
        cascade = viola_jones.load_cascade(bundle.folder / bundle.manifest.network.graph.name)
    except (ValueError, ModelError) as error:
        raise click.ClickException(str(error)) from error
    finders: dict[str, Finder] = {"facesieve": partial(_ours, cascade)}
    _ours(cascade, np.zeros((64, 64, 3), np.uint8))  # compiles
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for step in _OPENCV_STEPS:
            finders[f"OpenCV, scale step {step}"] = peer = _OpenCv(opencv_python, step, scratch)
            stack.enter_context(peer.child)
            peer.fit_shape(_scenes(prepared, "train", pixels, _FITTING_SCENES))
        _compare(prepared.about.name, _scenes(prepared, "validation", pixels), finders)
        if clips:
            _report_clips(_compare(clips.name, _clip_frames(clips, every, pixels), finders))


if __name__ == "__main__":
    main()
