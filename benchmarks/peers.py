"""What facesieve is timed against: `python -m benchmarks.peers NAME FILE...`. Each uses every core.

The recipes' weights are untrained, which does not change their time. They therefore find no faces, and are given one
in each analysed frame.
"""

import functools
import multiprocessing
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from facesieve.pipeline.cores import usable_cores

_EVERY = 5


def _decode(path: Path, threads: int) -> None:
    import av

    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads
        for _ in container.decode(stream):
            pass


def _decode_needed(path: Path, _: int) -> None:
    from facesieve.pipeline.media.decode import SpanDecoder
    from facesieve.pipeline.media.probe import probe

    plan = probe(path, _EVERY)
    for span in plan.spans:
        for _picture in SpanDecoder(path, span, plan.still):
            pass


def _sampled(path: Path, threads: int) -> Iterator[Any]:
    import cv2

    cv2.setNumThreads(threads)
    video, index = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, threads]), 0
    while video.grab():
        if index % _EVERY == 0:
            yield video.retrieve()[1]
        index += 1


def _recipe(name: str, path: Path, threads: int) -> None:
    import cv2
    import numpy as np

    from benchmarks.peer_networks import DETECTOR_SIDE, load_recipe

    detect, classify, side = load_recipe(name, threads)
    crops = []
    for frame in _sampled(path, threads):
        height, width = frame.shape[:2]
        across, down = (-(-length * DETECTOR_SIDE // max(width, height) // 32) * 32 for length in (width, height))
        detect(cv2.dnn.blobFromImage(frame, 1 / 255, (across, down), swapRB=True))
        crops.append(cv2.dnn.blobFromImage(frame[: height // 3, : height // 3], 1 / 255, (side, side), swapRB=True))
    for at in range(0, len(crops), 4):
        classify(np.concatenate(crops[at : at + 4]))


def main(name: str, files: list[Path]) -> None:
    decoders: dict[str, Callable[[Path, int], None]] = {"decode": _decode, "decode-needed": _decode_needed}
    work = decoders.get(name) or functools.partial(_recipe, name)
    processes = min(len(files), usable_cores())
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        pool.starmap(work, [(path, usable_cores() // processes) for path in files], chunksize=1)


if __name__ == "__main__":
    main(sys.argv[1], [Path(name) for name in sys.argv[2:]])
