"""Score labelled data with the exported engines, by frame and by video."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from facesieve.engines.bundle import Bundle, Calibration, ClassifierManifest, FaceLimits
from facesieve.engines.classifier import Classifier
from facesieve.kernels.boxes import Region
from facesieve.pipeline.models import calibration_of
from facesieve.pipeline.scoring import face_evidence, judge_tracks, probability
from facesieve.pipeline.sightings import Sighting
from facesieve.pipeline.verdict import Status
from facesieve.training.face_pairs import View
from facesieve.training.metrics import Scored
from facesieve.training.observe import Observed
from facesieve.training.prepared import PreparedSet
from facesieve.training.progress import tracked

POOLED = "all"
_CROPS_AT_ONCE = 64
Row = tuple[bool, float, bool, str]


@dataclass
class Results:
    """Rows by data set and by level, which is "frame" or "video"."""

    _rows: dict[tuple[str, str], list[Row]] = field(default_factory=lambda: defaultdict(list))

    def add(self, dataset: str, level: str, row: Row) -> None:
        self._rows[dataset, level].append(row)

    def tables(self) -> dict[tuple[str, str], Scored]:
        rows = dict(sorted(self._rows.items()))
        if len({dataset for dataset, _ in rows}) > 1:
            for level in sorted({level for _, level in rows}):
                rows[POOLED, level] = [row for key, part in self._rows.items() if key[1] == level for row in part]
        return {key: Scored.of(part) for key, part in rows.items()}


def add_files(results: Results, files: Iterable[tuple[Observed, Calibration]], face_limits: FaceLimits) -> None:
    """A video counts as its verdict does, or as zero with no face. Its frames are those of its most suspect track."""
    for file, calibration in files:
        item = file.item
        judgements = judge_tracks(file.tracks, file.frames, calibration, face_limits)
        top = max(judgements, key=lambda judgement: judgement.suspicion, default=None)
        flagged = top is not None and top.status == Status.LIKELY_FAKE
        results.add(item.dataset, "video", (item.fake, top.score if top else 0.0, flagged, file.group))
        for score in top.face_scores if top else ():
            results.add(item.dataset, "frame", (item.fake, score, score >= calibration.face.fake_above, file.group))


def add_crops(results: Results, bundle: Bundle[ClassifierManifest], prepared: PreparedSet) -> None:
    """Each validation crop is scored as a still is. A video is the mean of its crops, as in the papers."""
    samples, name, calibration = prepared.samples("validation"), prepared.about.name, calibration_of(bundle)
    if prepared.about.kind != "faces" or not samples:
        raise ValueError(f"{prepared.path} holds no validation faces")
    entries = filter(None, (bundle.manifest.scorer, bundle.manifest.reviewer))
    networks = [Classifier(bundle.folder, entry) for entry in entries]
    videos: dict[tuple[str, str, bool], list[float]] = defaultdict(list)
    starts = range(0, len(samples), _CROPS_AT_ONCE)
    for part in tracked((samples[at : at + _CROPS_AT_ONCE] for at in starts), len(starts), f"Scoring {name}"):
        pictures = [prepared.picture(sample) for sample in part]
        logits = []
        for network in networks:
            zoom, size = network.network.crop.scale / prepared.about.crop.scale, network.network.input_size
            logits.append(network([View.of(picture, zoom).crop(size) for picture in pictures]).tolist())
        for sample, *own in zip(part, *logits, strict=True):
            evidence = face_evidence([Sighting(0.0, Region(0, 0, 0, 0), *own)], calibration.reviewer_weight)
            score = float(probability(evidence, calibration.face)[0])
            results.add(name, "frame", (sample.fake, score, score >= calibration.face.fake_above, sample.origin))
            videos[sample.source, sample.origin, sample.fake].append(score)
    if len(videos) < len(samples):
        for (_, origin, fake), scores in videos.items():
            score = float(np.mean(scores))
            results.add(name, "video", (fake, score, score >= calibration.face.fake_above, origin))
