import json
import shutil
import subprocess
import sys

import pytest
from web import facesieve, free_port

from facesieve.pipeline.sample_media import PORTRAIT


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_one_bad_source_stops_no_other(media, tmp_path):
    shutil.copy(media / "empty-scene.mp4", tmp_path)
    done = facesieve("analyze", "--json", media / "text.mp4", tmp_path, "-", stdin=(media / "clip.mp4").read_bytes())
    bad, from_folder, piped = lines(done)
    assert (bad["status"], from_folder["status"], piped["source"], len(piped["tracks"])) == ("error", "no_face", "-", 1)
    assert (done.returncode, piped["model"]["name"]) == (1, "icaps-dino")


def test_the_table_shows_names_as_text(media, tmp_path):
    done = facesieve("analyze", "--model=icaps", shutil.copy(media / "empty-scene.mp4", tmp_path / "[red]\x1b[2Ja.mp4"))
    assert done.returncode == 0 and "no_face" in done.stdout and "[red]" in done.stdout and "\x1b" not in done.stdout


@pytest.mark.parametrize("wrong", ["--every=0", "--model=none", "--detector=none", "--device=cuda"])
def test_a_wrong_call(wrong):
    done = facesieve("analyze", wrong, PORTRAIT, CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, done.stdout) == (2, "") and wrong.partition("=")[2] in done.stderr


def test_without_its_base_only_the_unnamed_default_gives_way(tmp_path):
    offline = {"FACESIEVE_BASE_DIR": str(tmp_path)}
    done = facesieve("analyze", "--json", PORTRAIT, **offline)
    assert lines(done)[0]["model"]["name"] == "icaps" and len(done.stderr.splitlines()) == 1
    for call in (["analyze", "--model=icaps-dino", PORTRAIT], ["serve", "--grpc=127.0.0.1:0"]):
        done = facesieve(*call, **offline)
        assert done.returncode == 2 and "model.safetensors" in done.stderr


def test_demo():
    done = facesieve("demo", "--json")
    assert [len(verdict["tracks"]) for verdict in lines(done)] == [1, 1, 0]
    assert done.returncode == 0 and "no measure of accuracy" in done.stderr


def test_doctor():
    (report,) = lines(facesieve("doctor", "--json"))
    assert report["ok"] and report["checks"]["icaps-dino"]["ok"]


def test_a_client_without_a_service_says_so():
    done = facesieve("submit", "--server", f"127.0.0.1:{free_port()}", PORTRAIT)
    assert done.returncode == 1 and "is `facesieve serve` running" in done.stderr


def test_analysis_loads_neither_pytorch_nor_telemetry():
    modules = "facesieve.pipeline.worker, facesieve.pipeline.cli, facesieve.engines.cpu_runtime"
    script = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert "openvino" in loaded and not {"torch", "numba", "openvino_telemetry"} & set(loaded)
