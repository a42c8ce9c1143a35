"""`facesieve doctor`."""

import json
import os
import platform
import sys
import time
from collections.abc import Callable
from importlib import metadata

import click

from facesieve.engines.base_weights import cache_folder
from facesieve.engines.bundle import ModelError
from facesieve.pipeline.analyzer import Analyzer
from facesieve.pipeline.cores import usable_cores
from facesieve.pipeline.gpu_survey import survey_gpus
from facesieve.pipeline.models import DEFAULT_MODEL, OFFLINE_MODEL

_LIBRARIES = ("facesieve", "av", "opencv-python-headless", "openvino", "grpcio", "kafka-python")
_CODECS = ("h264", "hevc", "vp8", "vp9", "libdav1d", "mpeg4", "mjpeg", "prores")


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def doctor(as_json: bool) -> None:
    """Check that this machine can analyse, and say with what. Exits with 1 if it cannot."""
    checks: dict[str, Callable[[], tuple[bool, str]]] = {
        "python": lambda: (True, f"{platform.python_version()} on {platform.system()} {platform.machine()}"),
        "libraries": lambda: (True, ", ".join(f"{name} {metadata.version(name)}" for name in _LIBRARIES)),
        "device": lambda: (True, f"{usable_cores()} cores; {survey_gpus()}"),
        "decoders": _decoders,
        "cache": _cache,
        OFFLINE_MODEL: lambda: _model(OFFLINE_MODEL),
        DEFAULT_MODEL: lambda: _model(DEFAULT_MODEL),
    }
    results = {}
    for name, check in checks.items():
        try:
            ok, detail = check()
        except (ModelError, OSError, ImportError) as error:
            ok, detail = False, str(error)
        results[name] = {"ok": ok, "detail": detail}
        if not as_json:
            click.echo(f"{click.style('ok  ' if ok else 'FAIL', fg='green' if ok else 'red')}  {name:10}  {detail}")
    usable = bool(results[OFFLINE_MODEL]["ok"])
    if as_json:
        click.echo(json.dumps({"ok": usable, "checks": results}))
    sys.exit(0 if usable else 1)


def _decoders() -> tuple[bool, str]:
    import av

    missing = [codec for codec in _CODECS if codec not in av.codecs_available]
    return not missing, f"FFmpeg {av.ffmpeg_version_info} " + (
        f"lacks {', '.join(missing)}" if missing else f"with {', '.join(_CODECS)}"
    )


def _cache() -> tuple[bool, str]:
    folder = cache_folder()
    folder.mkdir(parents=True, exist_ok=True)
    writable = os.access(folder, os.W_OK)
    return writable, str(folder) + ("" if writable else " cannot be written, so each start compiles the engines again")


def _model(name: str) -> tuple[bool, str]:
    from facesieve.pipeline.sample_media import PORTRAIT

    started = time.monotonic()
    with Analyzer(name, workers=1) as analyzer:
        verdict = analyzer.analyze(PORTRAIT)
    if not verdict.tracks:
        return False, verdict.error.message if verdict.error else "found no face in the sample portrait"
    seconds = time.monotonic() - started
    return (
        True,
        f"version {verdict.model.version} on {verdict.model.runtime}; a sample took {seconds:.1f} s from a cold start",
    )
