"""Compiled engines, kept by graph, machine and runtime."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from facesieve.engines.base_weights import cache_folder
from facesieve.engines.bundle import ModelError, Network, verified


def cached_engine[Loaded](
    folder: Path, network: Network, key: object, build: Callable[[], bytes], load: Callable[[bytes], Loaded | None]
) -> Loaded:
    """Of many workers that start together, one builds and the others wait. `load` gives None for a stale engine."""
    for file in filter(None, (network.graph, network.int8_graph)):
        verified(folder / file.name, file)
    digest = hashlib.sha256(repr((network.graph, network.base, key)).encode()).hexdigest()
    cached = cache_folder() / "engines" / f"{network.architecture}-{digest[:24]}.blob"
    with contextlib.ExitStack() as stack:
        for attempt in ("at once", "under the lock"):
            with contextlib.suppress(OSError):  # absent
                if (engine := load(cached.read_bytes())) is not None:
                    return engine
            if attempt == "at once":
                with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
                    stack.enter_context(FileLock(cached.with_suffix(".lock")))
        built = build()
        with contextlib.suppress(OSError):
            cached.with_suffix(".partial").write_bytes(built)
            cached.with_suffix(".partial").replace(cached)
    if (engine := load(built)) is None:
        raise ModelError(f"the engine built from {network.graph.name} does not load")
    return engine
