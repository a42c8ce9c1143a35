"""A model bundle: a folder of ONNX graphs, and one `model.json` that says everything else about them."""

import hashlib
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from facesieve.engines.cropping import CropGeometry

FORMAT_VERSION = 1
MANIFEST = "model.json"
_SHIPPED = Path(__file__).parent / "weights"
# The shipped names, and their folders. `icaps` is `icaps-dino` without its reviewer.
_DETECTORS = {"yolo": "yolo", "viola-jones": "viola-jones"}
_CLASSIFIERS = {"icaps-dino": "icaps-dino", "icaps": "icaps-dino", "cgn": "cgn"}

Architecture = Literal["yolo", "icaps", "cgn", "reviewer"]


class ModelError(Exception):
    """A model cannot be loaded. The message says why, and what to do."""


class _Part(msgspec.Struct, frozen=True, kw_only=True):
    pass


class WeightFile(_Part, frozen=True):
    name: Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*$")]
    sha256: str


class Base(_Part, frozen=True):
    """Pretrained weights that a graph takes as its `base/...` inputs, and that the bundle does not contain."""

    repository: str
    file: WeightFile
    licence: str


class Network(_Part, frozen=True, kw_only=True):
    architecture: Architecture | Literal["viola-jones"]
    graph: WeightFile  # of Viola-Jones, its cascade
    int8_graph: WeightFile | None = None
    base: Base | None = None
    normalisation: str = "uint8 RGB goes in; the graph scales it"
    learned_from: dict[str, str]  # each data set's name, and its terms


class FaceNetwork(Network, frozen=True, kw_only=True):
    input_size: int
    crop: CropGeometry
    adapted_blocks: int = 5  # of a reviewer


class Scale(_Part, frozen=True):
    """From a network's evidence to log-odds, and the probabilities at which the status changes."""

    slope: float
    intercept: float
    real_spread: float  # the standard deviation of real material's log-odds
    fake_above: float
    clear_below: float


class Calibration(_Part, frozen=True):
    face: Scale
    track: Scale
    reviewer_weight: float
    false_alarm_rate: float
    assumed_fake_share: float
    calibrated_on: str


class FaceLimits(_Part, frozen=True):
    """Faces past these are scored, but not judged."""

    smallest_pixels: int
    least_sharpness: float  # as `kernels.sharpness` measures it


class _Manifest(_Part, frozen=True, kw_only=True, tag_field="kind"):
    format_version: int = FORMAT_VERSION
    name: str


class DetectorManifest(_Manifest, frozen=True, kw_only=True, tag="detector"):
    network: Network
    input_pixels: int
    sure_above: float  # a track needs one box this confident
    possible_above: float  # and is then followed through boxes this confident


class ClassifierManifest(_Manifest, frozen=True, kw_only=True, tag="classifier"):
    scorer: FaceNetwork
    calibration: Calibration | None = None  # of the scorer alone
    reviewer: FaceNetwork | None = None
    reviewed_calibration: Calibration | None = None
    face_limits: FaceLimits


@dataclass(frozen=True)
class Bundle[Manifest: (DetectorManifest, ClassifierManifest)]:
    folder: Path
    manifest: Manifest

    @property
    def digest(self) -> str:
        """Changes with anything that changes a verdict: the manifest holds the checksum of every weight."""
        return hashlib.sha256(msgspec.json.encode(self.manifest)).hexdigest()[:16]

    def copy_weights(self, folder: Path, networks: Iterable[Network] | None = None) -> None:
        """Copy the files of these of its networks, or of all."""
        parts = msgspec.structs.astuple(self.manifest) if networks is None else networks
        folder.mkdir(parents=True, exist_ok=True)
        for network in (part for part in parts if isinstance(part, Network)):
            for file in filter(None, (network.graph, network.int8_graph)):
                shutil.copyfile(verified(self.folder / file.name, file), folder / file.name)

    def save(self) -> None:
        partial = self.folder / f"{MANIFEST}.partial"
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(self.manifest)) + b"\n")
        partial.replace(self.folder / MANIFEST)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def verified(path: Path, file: WeightFile) -> Path:
    if not path.is_file():
        raise ModelError(f"{path} is missing")
    if sha256_of(path) != file.sha256:
        raise ModelError(f"{path} is damaged, or is not the file that the model was made with: its checksum differs")
    return path


def load_detector(name_or_folder: str | Path) -> Bundle[DetectorManifest]:
    return _load(name_or_folder, DetectorManifest, _DETECTORS)


def load_classifier(name_or_folder: str | Path) -> Bundle[ClassifierManifest]:
    bundle = _load(name_or_folder, ClassifierManifest, _CLASSIFIERS)
    return without_reviewer(bundle, "icaps") if name_or_folder == "icaps" else bundle


def without_reviewer(bundle: Bundle[ClassifierManifest], name: str) -> Bundle[ClassifierManifest]:
    manifest = msgspec.structs.replace(bundle.manifest, name=name, reviewer=None, reviewed_calibration=None)
    return Bundle(bundle.folder, manifest)


class _Version(msgspec.Struct):
    format_version: int


def _load[Manifest: (DetectorManifest, ClassifierManifest)](
    source: str | Path, kind: type[Manifest], shipped: dict[str, str]
) -> Bundle[Manifest]:
    folder = _SHIPPED / shipped[source] if isinstance(source, str) and source in shipped else Path(source)
    path = folder / MANIFEST
    if not path.is_file():
        raise ModelError(f"{folder} is neither a shipped name ({', '.join(shipped)}) nor a folder with a {MANIFEST}")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Version).format_version) > FORMAT_VERSION:
            raise ModelError(f"{path} has format version {version}: upgrade facesieve to read it")
        return Bundle(folder.resolve(), msgspec.json.decode(text, type=kind))
    except (msgspec.MsgspecError, OSError, UnicodeError) as error:
        raise ModelError(f"{path} does not describe a {kind.__struct_config__.tag}: {error}") from error
