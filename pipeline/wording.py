"""A verdict in words, for the table, the report and the CSV."""

from facesieve.pipeline.verdict import Reason, Verdict

_REASONS = {
    Reason.BETWEEN_THRESHOLDS: "the score is between the thresholds",
    Reason.FACE_TOO_SMALL: "no face is large enough to judge",
    Reason.FACE_TOO_BRIEF: "no face is seen long enough to judge",
    Reason.FACE_TOO_BLURRED: "no face is sharp enough to judge",
    Reason.INCOMPLETE: "part of the file could not be read",
}
_SEGMENTS_SHOWN = 3


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def remark(verdict: Verdict) -> str:
    """What a person needs to know beyond the status."""
    if verdict.error:
        return verdict.error.message
    if verdict.reason:
        return _REASONS[verdict.reason]
    spans = sorted({(s.start_seconds, s.end_seconds) for track in verdict.tracks for s in track.segments})
    if not spans or verdict.frames_total == 1:
        return ""
    more = f" and {len(spans) - _SEGMENTS_SHOWN} more" if len(spans) > _SEGMENTS_SHOWN else ""
    return "at " + ", ".join(f"{clock(start)}-{clock(end)}" for start, end in spans[:_SEGMENTS_SHOWN]) + more
