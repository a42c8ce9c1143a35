"""The reviewer's pretrained base, which a bundle names and never contains."""

import os
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from platformdirs import user_cache_path

from facesieve.engines.bundle import Base, ModelError, WeightFile, verified

BASE_PREFIX = "base/"  # of a graph's inputs that stand for the base's weights
BASE_FOLDER_VARIABLE = "FACESIEVE_BASE_DIR"
_DAY_SECONDS = 24 * 3600
DINOV2_SMALL = Base(
    repository="facebook/dinov2-small",
    file=WeightFile(
        name="model.safetensors", sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
    ),
    licence="Apache-2.0",
)


def cache_folder() -> Path:
    """Where downloads and compiled engines are kept. Anything in it can be deleted."""
    return Path(os.environ.get("FACESIEVE_CACHE_DIR") or user_cache_path("facesieve"))


def base_location(base: Base) -> Path:
    """Where the base is, or would be once downloaded."""
    folder = os.environ.get(BASE_FOLDER_VARIABLE) or cache_folder() / "bases" / base.file.sha256[:16]
    return Path(folder) / base.file.name


def obtain_base(base: Base) -> Path:
    """The base's file, downloaded if this is its first use and the user named no folder."""
    path = base_location(base)
    if path.is_file():
        return path
    if os.environ.get(BASE_FOLDER_VARIABLE):
        raise ModelError(f"{BASE_FOLDER_VARIABLE} must hold {base.file.name} of {base.repository}: {path} is missing")
    try:
        _download(base, path)
    except Exception as error:  # the hub's client raises many kinds, and each means the same to us
        raise ModelError(
            f"{base.repository} could not be downloaded from Hugging Face ({type(error).__name__}); put its "
            f"{base.file.name} in a folder, and name the folder in {BASE_FOLDER_VARIABLE}"
        ) from error
    return path


def base_tensors(base: Base) -> dict[str, NDArray[Any]]:
    from safetensors.numpy import load_file

    return load_file(verified(obtain_base(base), base.file))


def _download(base: Base, path: Path) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import constants, hf_hub_download

    # Behind a slow mirror people set this to years, and the client's sockets overflow on more than 24 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _DAY_SECONDS)
    hf_hub_download(base.repository, base.file.name, local_dir=path.parent)
    try:
        verified(path, base.file)
    except ModelError:
        path.unlink()
        raise
