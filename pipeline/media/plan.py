"""Which frames of a video to analyse, which packets those need, and how they group into spans."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

SPAN_SECONDS = 8.0  # a span ends at the first key frame after this long

# One row a packet, in decoding order. `stamp` is the container's own time, and `seconds` is when a player shows it.
PACKET = np.dtype(
    [("stamp", "i8"), ("seek_stamp", "i8"), ("size", "i8"), ("seconds", "f8"), ("key", "?"), ("shown", "?")]
)
NO_STAMP = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Span:
    """A run of packets that decodes on its own."""

    first_packet: int
    packets: NDArray[np.void]
    needed: NDArray[np.bool_]  # must reach the decoder, which still drops those that no other frame refers to
    wanted: NDArray[np.bool_]  # are analysed
    frames: int  # how many of the video's frames it stands for
    decoder_hints: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    spans: list[Span]
    duration_seconds: float
    frames_total: int
    complete: bool
    still: bool = False


def still_plan() -> Plan:
    yes = np.ones(1, bool)
    return Plan([Span(0, np.zeros(1, PACKET), yes, yes, 1)], 0.0, 1, complete=True, still=True)


def cut_spans(packets: NDArray[np.void], every: int) -> list[Span]:
    shown = np.flatnonzero(packets["shown"])
    in_showing_order = shown[np.argsort(packets["seconds"][shown], kind="stable")]
    run_starts = np.arange(0, len(shown), every)
    # A frame is decoded before the frames that refer to it. So the first of a run to be decoded is a reference frame
    # if the run has one, and has to be decoded anyway.
    chosen = np.minimum.reduceat(in_showing_order, run_starts)
    run_lengths = np.diff(run_starts, append=len(shown))
    entries = _entry_points(packets, chosen)

    spans, start = [], 0
    seconds = packets["seconds"][entries]
    for end in [*(np.flatnonzero(np.diff(entries)) + 1), len(chosen)]:
        if end == len(chosen) or seconds[end] - seconds[start] >= SPAN_SECONDS:
            spans.append(_span(packets, entries[start:end], chosen[start:end], int(run_lengths[start:end].sum())))
            start = end
    return spans


def _entry_points(packets: NDArray[np.void], chosen: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each chosen packet, the key frame at which its decoding must begin."""
    keys = np.union1d([0], np.flatnonzero(packets["key"]))
    latest = np.searchsorted(keys, chosen, "right") - 1
    # In an open GOP, frames that follow a key frame but show before it also refer to the GOP before.
    leading = packets["seconds"][chosen] < packets["seconds"][keys[latest]]
    return np.asarray(keys[np.maximum(latest - leading, 0)])


def _span(packets: NDArray[np.void], entries: NDArray[np.intp], chosen: NDArray[np.intp], frames: int) -> Span:
    first, end = int(entries.min()), int(chosen.max()) + 1
    depth = np.zeros(end - first + 1, np.int64)
    np.add.at(depth, entries - first, 1)
    np.add.at(depth, chosen - first + 1, -1)
    wanted = np.zeros(end - first, bool)
    wanted[chosen - first] = True
    return Span(first, packets[first:end], depth.cumsum()[:-1] > 0, wanted, frames)
