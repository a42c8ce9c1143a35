"""Choosing the detector and the classifier."""

import logging
from pathlib import Path

from facesieve.engines.base_weights import obtain_base
from facesieve.engines.bundle import (
    Bundle,
    Calibration,
    ClassifierManifest,
    DetectorManifest,
    ModelError,
    load_classifier,
    load_detector,
)

log = logging.getLogger(__name__)

DEFAULT_MODEL = "icaps-dino"
OFFLINE_MODEL = "icaps"


def choose_classifier(model: str | Path | None) -> Bundle[ClassifierManifest]:
    """The model that was asked for, with its base at hand. Only the unnamed default gives way to `icaps`."""
    bundle = load_classifier(model or DEFAULT_MODEL)
    reviewer = bundle.manifest.reviewer
    if reviewer and reviewer.base:
        try:
            obtain_base(reviewer.base)
        except ModelError as error:
            if model is not None:
                raise ModelError(f"{error}, or use --model {OFFLINE_MODEL}") from error
            log.warning("using the less accurate model %s: %s", OFFLINE_MODEL, error)
            return load_classifier(OFFLINE_MODEL)
    return bundle


def choose_detector(detector: str | Path | None, classifier: Bundle[ClassifierManifest]) -> Bundle[DetectorManifest]:
    """Unless one is named, each scorer has the detector of its paper."""
    return load_detector(detector or ("viola-jones" if classifier.manifest.scorer.architecture == "cgn" else "yolo"))


def calibration_of(bundle: Bundle[ClassifierManifest]) -> Calibration:
    manifest = bundle.manifest
    calibration = manifest.reviewed_calibration if manifest.reviewer else manifest.calibration
    if calibration is None:
        raise ModelError(f"{bundle.folder} is not calibrated: run `facesieve-train calibrate` on it")
    return calibration
