import json
import shutil
import subprocess
import sys

import cv2
import msgspec
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from facesieve.engines.bundle import load_classifier
from facesieve.pipeline import Analyzer
from facesieve.pipeline.sample_media import filmed, portrait, tampered_portrait, write_video
from facesieve.training import fit as fitting
from facesieve.training.checkpoint import Checkpoint
from facesieve.training.labels import read_labels
from facesieve.training.layouts import face_items
from facesieve.training.metrics import auc, measures
from facesieve.training.prepared import PreparedSet
from facesieve.training.recipe import read_recipe

TINY = """network = "icaps"
size = 96
steps = 16
batch = 4
data = [{ set = "own" }]
optimizer = { name = "adamw", rate = 1e-3 }
"""
TINY_CASCADE = """network = "viola-jones"
stages = [4, 8, 16]
hit_rate = 0.99
faces = 400
backgrounds = 400
most_scenes = 40
candidates = 200
data = [{ set = "scenes" }]
"""


def train(*arguments, launcher=()):
    command = [sys.executable, "-P", *launcher, "-m", "facesieve.training", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """Two folders of videos, prepared."""
    root = tmp_path_factory.mktemp("training")
    for kind, image in (("real", portrait()), ("fake", tampered_portrait())):
        (root / "videos" / kind).mkdir(parents=True)
        for n in range(12):
            name = f"anna{n}{'_swap' * (kind == 'fake')}.mp4"
            write_video(root / "videos" / kind / name, filmed(cv2.convertScaleAbs(image, alpha=0.8 + n / 40), 15))
    (root / "videos/real/broken.mp4").write_text("no video")
    (root / "tiny.toml").write_text(TINY)
    assert "real/broken.mp4: not a video" in train("prepare", root / "videos", root / "own.sqlite", "--frames=3").stderr
    return root


def test_prepare_keeps_a_video_with_its_forgery_and_goes_on_where_it_stopped(own):
    train("prepare", own / "videos", own / "own.sqlite", "--frames=3")
    sides = [PreparedSet(own / "own.sqlite").samples(split) for split in ("train", "validation")]
    assert all(sides) and sum(map(len, sides)) == 24 * 3
    for side in sides:
        assert {s.origin for s in side if s.fake} == {s.origin for s in side if not s.fake}


def test_from_two_folders_to_a_bundle_that_analyses(own):
    (own / "tune.toml").write_text(f'start_from = "icaps"\n{TINY}'.replace("1e-3", "1e-4"))
    data = ("--data", own / "own.sqlite")
    train("fit", own / "tune.toml", *data, "--out", own / "run", "--teacher=icaps-dino", "--loaders=1")
    assert (
        "differ from PyTorch" in train("export", own / "run", *data, "--out", own / "mine", "--with=icaps-dino").stdout
    )
    train("calibrate", own / "mine", own / "videos", "--false-alarm-rate=0.2")
    train("evaluate", own / "mine", own / "videos", "--results", own / "results")
    assert {path.name for path in (own / "results").iterdir()} == {"metrics.json", "roc.png", "calibration.png"}
    with Analyzer(own / "mine", workers=1) as analyzer:
        real, fake = (analyzer.analyze(own / "videos" / name) for name in ("real/anna3.mp4", "fake/anna3_swap.mp4"))
    assert real.model.name == "mine" and fake.score > real.score
    assert {"own", "dfdc"} <= load_classifier(own / "mine").manifest.scorer.learned_from.keys()


def test_calibrating_on_real_videos_alone_moves_only_the_thresholds(own, tmp_path):
    shutil.copytree(own / "videos/real", tmp_path / "videos/real")
    train("calibrate", "icaps", tmp_path / "videos", "--false-alarm-rate=0.1", "--out", tmp_path / "mine")
    before, after = (load_classifier(name).manifest.calibration for name in ("icaps", tmp_path / "mine"))
    assert after.track.slope == before.track.slope and after.track.fake_above != before.track.fake_above


def test_a_run_that_was_stopped_ends_as_one_that_was_not(own, tmp_path):
    def stop(_):
        raise KeyboardInterrupt

    def fit(name, report):
        fitting.fit(
            read_recipe(str(own / "tiny.toml")), own / "own.sqlite", tmp_path / name, fitting.Resources(), report
        )
        return Checkpoint.load(tmp_path / name).learner

    with pytest.raises(KeyboardInterrupt):
        fit("stopped", stop)
    assert Checkpoint.load(tmp_path / "stopped").step == 8
    resumed, whole = fit("stopped", print), fit("whole", print)
    assert all(torch.equal(resumed[name], whole[name]) for name in whole)


def test_two_processes_train_one_run(own, tmp_path):
    launcher = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--local-addr=127.0.0.1")
    arguments = ("fit", own / "tiny.toml", "--data", own / "own.sqlite", "--out", tmp_path, "--loaders=0")
    train(*arguments, launcher=(*launcher, "--rdzv-endpoint=127.0.0.1:0"))
    assert [json.loads(line)["step"] for line in (tmp_path / "log.jsonl").read_text().splitlines()] == [8, 16]


def test_a_cascade_and_a_capsule_graph_network_from_their_recipes(own, tmp_path):
    (tmp_path / "cascade.toml").write_text(TINY_CASCADE)
    train("prepare", own / "videos", tmp_path / "scenes.sqlite", "--scenes", "--frames=2")
    (tmp_path / "cgn.toml").write_text(f'start_from = "cgn"\n{TINY}'.replace("icaps", "cgn").replace("1e-3", "1e-5"))
    for name, data in (("cascade", tmp_path / "scenes.sqlite"), ("cgn", own / "own.sqlite")):
        train("fit", tmp_path / f"{name}.toml", "--data", data, "--out", tmp_path / f"{name}-run")
        train("export", tmp_path / f"{name}-run", "--data", data, "--out", tmp_path / f"my-{name}")
    train("calibrate", tmp_path / "my-cgn", own / "videos", "--false-alarm-rate=0.2")
    with Analyzer(tmp_path / "my-cgn", tmp_path / "my-cascade", workers=1) as analyzer:
        verdict = analyzer.analyze(own / "videos/real/anna3.mp4")
    assert verdict.model.name == "my-cgn" and verdict.tracks


@pytest.mark.parametrize(
    "name",
    ["icaps", "icaps-further", "reviewer", "reviewer-further", "cgn", "cgn-further", "tune-icaps", "tune-reviewer"],
)
def test_shipped_recipes_fit_the_shipped_bundles(name):
    recipe = read_recipe(name)
    manifest = load_classifier("cgn" if recipe.network == "cgn" else "icaps-dino").manifest
    shipped = manifest.reviewer if recipe.network == "reviewer" else manifest.scorer
    assert (recipe.size, recipe.adapted_blocks) == (shipped.input_size, shipped.adapted_blocks)


@pytest.mark.parametrize("name", ["paper", "paper-cgn"])
def test_the_papers_recipes_run(name, own, tmp_path):
    recipe = msgspec.structs.replace(read_recipe(name), steps=8, batch=2)
    fitting.fit(recipe, own / "own.sqlite", tmp_path, fitting.Resources(), print)
    assert np.isfinite(json.loads((tmp_path / "log.jsonl").read_text())["loss"])


DFDC = json.dumps({"a.mp4": {"label": "REAL"}, "b.mp4": {"label": "FAKE", "original": "a.mp4"}})
PREVIEW = json.dumps({"r/1_A_1.mp4": {"label": "real"}, "m/2_1_A_1.mp4": {"label": "fake", "source_video": "1_A.mp4"}})
LAYOUTS = {
    "Celeb-DF": {"Celeb-real/id0_0003.mp4": "", "Celeb-synthesis/id0_id16_0003.mp4": ""},
    "FaceForensics++": {
        "original_sequences/youtube/c23/videos/003.mp4": "",
        "manipulated_sequences/Deepfakes/c23/videos/000_003.mp4": "",
        "manipulated_sequences/Deepfakes/masks/videos/000_003.mp4": "",
    },
    "DFDC": {"dfdc_train_part_0/metadata.json": DFDC},
    "DFDC-P": {"dataset.json": PREVIEW},
    "folders": {"Real/anna.mp4": "", "FAKE/fake-anna.MP4": ""},
    "table": {"labels.csv": "file,label,original\nanna.mp4,real,\nx.mp4,fake,anna.mp4\n"},
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_groups_a_forgery_with_its_source(name, tmp_path):
    for path, text in LAYOUTS[name].items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    real, fake = face_items(tmp_path / "labels.csv" if name == "table" else tmp_path)
    assert (real.fake, fake.fake) == (False, True) and (real.group or real.origin) == (fake.group or fake.origin)


@pytest.mark.parametrize(
    "content",
    [
        "file,label\né a.mp4,real\nb.mp4,fake\n".encode(),
        'Labels, January\r\n\r\n"File Name"; Label \r\né a.mp4;REAL\r\n;\r\nb.mp4; Fake'.encode("utf-8-sig"),
        "is_fake\tpath\r0\té a.mp4\r1.0\tb.mp4\r".encode("utf-16"),
    ],
)
def test_a_label_table_as_people_save_it(content, tmp_path):
    (tmp_path / "labels.csv").write_bytes(content)
    rows = read_labels(tmp_path / "labels.csv")
    assert [(row.path.name, row.fake) for row in rows] == [("é a.mp4", False), ("b.mp4", True)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"file,label\na.mp4,1\n", "line 2: the label '1' is unclear"),
        (b"file,label\na.mp4,real\na.mp4,fake\n", "both real and fake"),
        (b"a.mp4,real\n", "header"),
        (b"file,label\n\xe9.mp4,real\n", "UTF-8"),
    ],
)
def test_an_unclear_table_is_refused(content, cause, tmp_path):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        read_labels(tmp_path / "labels.csv")


@given(*[st.lists(st.integers(0, 5), min_size=1, max_size=20)] * 2)
def test_auc_is_the_share_of_pairs_in_the_right_order(reals, fakes):
    pairs = [(fake > real) + (fake == real) / 2 for real in reals for fake in fakes]
    assert auc([False] * len(reals) + [True] * len(fakes), reals + fakes) == pytest.approx(np.mean(pairs))


def test_the_papers_metrics_on_a_worked_case():
    scores = np.array([0.1, 0.2, 0.3, 0.6, 0.4, 0.7, 0.8])
    found = measures(np.arange(7) >= 4, scores, scores > 0.5)
    expected = {"auc": 11 / 12, "accuracy": 5 / 7, "specificity": 3 / 4, "false_positive_rate": 1 / 4}
    expected |= dict.fromkeys(["precision", "recall", "f_measure", "caught_at_1_percent", "caught_at_5_percent"], 2 / 3)
    assert found == pytest.approx({**expected, "false_negative_rate": 1 / 3})
