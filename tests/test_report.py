import csv
import json
import re
import shutil

import av
import cv2
import msgspec
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from web import facesieve, program

from facesieve.engines.bundle import Bundle, load_classifier
from facesieve.kernels.resample import resample
from facesieve.pipeline.report.explain import Explainer
from facesieve.pipeline.sample_media import FACE, portrait, tampered_portrait

HOSTILE = "=cmd <img src=x onerror=alert(1)> {{7*7}}.mp4"


@pytest.fixture(scope="module")
def outputs(media, tmp_path_factory):
    """Of a bundle that flags every face, so that the page does not depend on what the weights think."""
    folder, shipped = tmp_path_factory.mktemp("report"), load_classifier("icaps")
    replace, calibration = msgspec.structs.replace, shipped.manifest.calibration
    strict = replace(calibration, track=replace(calibration.track, fake_above=0.0, clear_below=0.0))
    shipped.copy_weights(folder / "strict")
    Bundle(folder / "strict", replace(shipped.manifest, calibration=strict)).save()
    shutil.copy(media / "clip.mp4", folder / HOSTILE)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        files = ("--report=report.html", "--csv=table.csv", "--annotated=copies", "--evidence", "--json")
        done = facesieve("analyze", "--model=strict", *files, media / "empty-scene.mp4", media / "text.mp4", HOSTILE)
    (folder / "verdict.json").write_text(done.stdout.splitlines()[-1])
    return folder


def test_the_report_in_a_browser(outputs):
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program("chromium")) as browser:
        page, asked = browser.new_page(viewport={"width": 340, "height": 640}), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto((outputs / "report.html").as_uri())
        names = page.get_by_role("heading", level=2)
        assert names.count() == 3 and names.first.inner_text() == HOSTILE
        for part in ("Heat map", "LBP planes", "The score over time"):
            expect(page.get_by_role("img", name=part)).to_be_visible()
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
        for key in ("Tab", "ArrowRight", "ArrowRight"):  # to the filter for `no face`
            page.keyboard.press(key)
        expect(names).to_have_text([re.compile("empty-scene.mp4")])
        for key in ("Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.get_by_text("SHA-256").locator("visible=true")).to_have_count(1)
        assert [url for url in asked if not url.startswith("data:")] == [page.url]


def test_the_table_holds_no_formula(outputs):
    with (outputs / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["status"] for row in rows] == ["no_face", "error", "likely_fake"]
    assert rows[2]["source"] == f"'{HOSTILE}"


def test_evidence_and_the_annotated_copy(outputs):
    (track,) = msgspec.json.decode((outputs / "verdict.json").read_text())["tracks"]
    jpeg = msgspec.json.decode(json.dumps(track["evidence"][0]["jpeg"]), type=bytes)
    assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).std() > 10
    with av.open(next((outputs / "copies").glob("*cmd*"))) as copy:
        frames = [frame.to_ndarray(format="rgb24") for frame in copy.decode()]
    box = track["faces"][0]["box"]
    red, green, _ = frames[0][box["y"] + box["height"] // 2, box["x"]].astype(int)
    assert len(frames) == 30 and red - green > 100


def test_a_video_is_not_overwritten_by_a_report(media, tmp_path):
    path = shutil.copy(media / "clip.mp4", tmp_path / "a.mp4")
    assert facesieve("analyze", "--report", path, media / "clip.mp4").returncode == 2
    assert path.read_bytes() == (media / "clip.mp4").read_bytes()


def test_the_heat_follows_a_pasted_patch():
    bundle = load_classifier("icaps-dino")
    entry, explainer = bundle.manifest.reviewer, Explainer(bundle)
    side = entry.input_size
    real, forged = (resample(image, entry.crop.region(FACE), side, side) for image in (portrait(), tampered_portrait()))
    for x, y in ((0.32, 0.35), (0.68, 0.35), (0.5, 0.72)):
        mask = cv2.circle(np.zeros((side, side), np.float32), (int(x * side), int(y * side)), side // 6, 1.0, -1)
        soft = cv2.GaussianBlur(mask, (0, 0), 2)
        heat = explainer.heat(cv2.blendLinear(forged, real, soft, 1 - soft))
        row, column = np.unravel_index(heat.argmax(), heat.shape)
        assert np.hypot(column / side - x, row / side - y) < 0.2
