"""An evaluation's results as a table, as JSON and as plots."""

import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from facesieve.training.metrics import Scored, roc, with_intervals

Tables = dict[tuple[str, str], Scored]
_COLUMNS = {
    "auc": "AUC",
    "recall": "fakes flagged",
    "false_positive_rate": "reals flagged",
    "caught_at_5_percent": "caught at 5%",
}


def present(tables: Tables, folder: Path | None) -> str:
    """Returns the main measures as text. `folder` gets all of them, and the plots."""
    records, lines = (
        [],
        [f"{'set':16} {'by':5} {'real':>6} {'fake':>6}  " + "".join(f"{c:19}" for c in _COLUMNS.values())],
    )
    for (dataset, level), scored in tables.items():
        found, fakes, reals = with_intervals(scored), int(scored.fake.sum()), int((~scored.fake).sum())
        records.append({"dataset": dataset, "by": level, "real": reals, "fake": fakes, "metrics": found})
        cells = ["{value:.3f} ({low:.2f}-{high:.2f})".format(**found[c]) if c in found else "-" for c in _COLUMNS]
        lines.append(f"{dataset:16} {level:5} {reals:6} {fakes:6}  " + "".join(f"{cell:19}" for cell in cells))
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "metrics.json").write_text(json.dumps(records, indent=2) + "\n", encoding="utf-8")
        _plot(tables, folder)
    return "\n".join(line.rstrip() for line in lines)


def _plot(tables: Tables, folder: Path) -> None:
    figures = {name: Figure((6, 6), layout="constrained") for name in ("roc", "calibration")}
    curves, reliability = (figure.subplots() for figure in figures.values())
    curves.set(xlabel="share of real ones flagged", ylabel="share of fakes flagged")
    reliability.set(xlabel="score", ylabel="share that is fake, with both classes weighed equally")
    for (dataset, level), scored in tables.items():
        if scored.fake.all() or not scored.fake.any():
            continue
        label, line = f"{dataset}, by {level}".replace("$", r"\$"), "-" if level == "video" else ":"
        curves.plot(*roc(scored.fake, scored.scores), line, label=label)
        weights = 1 / np.where(scored.fake, scored.fake.sum(), (~scored.fake).sum())
        bins = np.minimum((scored.scores * 5).astype(int), 4)
        totals, scores, fakes = (np.bincount(bins, weights * values, 5) for values in (1, scored.scores, scored.fake))
        reliability.plot(
            scores[totals > 0] / totals[totals > 0], fakes[totals > 0] / totals[totals > 0], f"o{line}", label=label
        )
    for name, figure in figures.items():
        figure.axes[0].plot([0, 1], [0, 1], color="lightgrey", zorder=0, label="chance" if name == "roc" else "perfect")
        figure.axes[0].legend()
        figure.savefig(folder / f"{name}.png")
