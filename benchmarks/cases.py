"""Hard cases for tracks and thresholds, built from labelled clips: long real video, a short forgery, a crowd."""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import av
import click
import numpy as np

from facesieve.kernels.boxes import Region
from facesieve.kernels.resample import Image
from facesieve.pipeline import Analyzer, Options, Status, Verdict
from facesieve.pipeline.media.decode import SpanDecoder
from facesieve.pipeline.media.probe import probe
from facesieve.pipeline.sample_media import write_video
from facesieve.training.layouts import Item, face_items

_SIDE = 320  # of the square round each face, in which the face takes up half
_STEP = 5  # only the frames that analysis would take are written, at a fifth of the rate
_RATE = 6


def _round_the_face(analyzer: Analyzer, clip: Path, like: Path) -> list[Image]:
    """A fixed square of `clip`, where the main face of `like` is."""
    faces = max(analyzer.analyze(like).tracks, key=lambda track: len(track.faces)).faces
    x, y, width, height = np.median([[f.box.x, f.box.y, f.box.width, f.box.height] for f in faces], 0).tolist()
    region = Region(x + width / 2 - height, y - height / 2, 2 * height, 2 * height)
    pictures = (picture for span in probe(clip, _STEP).spans for _, picture in SpanDecoder(clip, span, False))
    return [picture.view(region, _SIDE, _SIDE) for picture in pictures]


def _looped(frames: list[Image], seconds: int) -> Iterator[Image]:
    """Forwards and backwards, so that the face never jumps."""
    return itertools.islice(itertools.cycle(frames + frames[::-1]), seconds * _RATE)


def joined(parts: list[Path], target: Path) -> Path:
    """End to end, without encoding again."""
    with av.open(target, "w") as output:
        start, stream = 0, None
        for part in parts:
            with av.open(part) as source:
                stream = stream or output.add_stream_from_template(source.streams.video[0])
                for packet in (packet for packet in source.demux() if packet.size):
                    packet.pts, packet.dts = (packet.pts or 0) + start, (packet.dts or 0) + start
                    packet.stream = stream
                    output.mux(packet)
                start += source.streams.video[0].duration or 0
    return target


class _Cases:
    def __init__(self, analyzer: Analyzer, folder: Path) -> None:
        self._analyzer, self._folder = analyzer, folder

    def write(self, name: str, frames: Iterator[Image]) -> Path:
        return write_video(self._folder / f"{name}.mp4", frames, rate=_RATE)

    def judge(self, path: Path) -> Verdict:
        return self._analyzer.analyze(path, options=Options(every=1))

    def ten_minutes(self, real: list[Image], fake: list[Image]) -> str:
        five, forged = self.write("real", _looped(real, 5)), self.write("fake", _looped(fake, 5))
        cases = {
            "10 s real": [five] * 2,
            "5 s fake": [forged],
            "10 min real": [five] * 120,
            "fake at 300-305 s": [five] * 60 + [forged] + [five] * 59,
        }
        verdicts = {name: self.judge(joined(parts, self._folder / "case.mp4")) for name, parts in cases.items()}
        segments = [s for track in verdicts["fake at 300-305 s"].tracks for s in track.segments]
        found = ", ".join(f"{s.start_seconds:.1f}-{s.end_seconds:.1f} s" for s in segments[:3])
        return "; ".join(f"{name}: {v.status} {v.score:.2f}" for name, v in verdicts.items()) + f" [{found}]"

    def crowd(self, people: list[list[Image]]) -> str:
        alone = [self.judge(self.write("one", _looped(person, 10))).status for person in people]
        moments = zip(*(_looped(person, 10) for person in people), strict=True)
        grids = (np.vstack([np.hstack(faces[at : at + 4]) for at in (0, 4, 8)]) for faces in moments)
        grid = self.judge(self.write("grid", grids))
        return f"{alone.count(Status.LIKELY_FAKE)} of 12 flagged alone; together {grid.status} {grid.score:.2f}"


@click.command(help=__doc__)
@click.argument("labels", type=click.Path(exists=True, path_type=Path))
@click.option("--dataset", help="Use only this data set of the label table.")
@click.option("--pairs", default=4, show_default=True, help="How many real clips, with their forgeries, are drawn out.")
def main(labels: Path, dataset: str | None, pairs: int) -> None:
    items = [item for item in face_items(labels) if dataset in (None, item.dataset)]
    reals: dict[str, Item] = {item.origin: item for item in items if not item.fake}
    with Analyzer() as analyzer, tempfile.TemporaryDirectory() as folder:
        cases = _Cases(analyzer, Path(folder))
        people = {origin: _round_the_face(analyzer, item.path, item.path) for origin, item in reals.items()}
        for fake in [item for item in items if item.fake and item.origin in reals][:pairs]:
            forged = _round_the_face(analyzer, fake.path, reals[fake.origin].path)
            click.echo(f"{fake.path.name}: {cases.ten_minutes(people[fake.origin], forged)}")
        everyone = list(people.values())
        for group in (everyone[:12], everyone[-12:]) if len(everyone) >= 12 else ():
            click.echo(f"twelve real faces: {cases.crowd(group)}")


if __name__ == "__main__":
    main()
