import functools
import os

import pytest
from emulator import EmulatedGpu
from hypothesis import settings
from web import Web, program

from facesieve.engines.base_weights import cache_folder
from facesieve.pipeline import Analyzer
from facesieve.pipeline.gpu_survey import survey_gpus
from facesieve.pipeline.sample_media import faceless, filmed, portrait, write_video

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


_survey = functools.cache(survey_gpus)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """FACESIEVE_TEST_GPU=required makes it a failure to have no usable GPU."""
    if marker := item.get_closest_marker("gpu"):
        if missing := _survey().missing:
            (pytest.fail if os.environ.get("FACESIEVE_TEST_GPU") == "required" else pytest.skip)(missing)
        for module in marker.args:
            pytest.importorskip(module)


@pytest.fixture(scope="session")
def cuda():
    from facesieve.kernels.cuda import CudaGpu

    return CudaGpu(cache_folder())


@pytest.fixture(scope="session")
def emulated(tmp_path_factory):
    program("g++")
    return EmulatedGpu(tmp_path_factory.mktemp("kernels"))


@pytest.fixture(scope="session", params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session", autouse=True)
def no_settings_of_the_user():
    kept = ("FACESIEVE_TEST_", "FACESIEVE_CACHE_DIR", "FACESIEVE_BASE_DIR")
    for name in [name for name in os.environ if name.startswith("FACESIEVE_") and not name.startswith(kept)]:
        del os.environ[name]


@pytest.fixture(scope="session")
def analyzer():
    with Analyzer("icaps-dino", workers=2, device="cpu") as analyzer:
        yield analyzer


@pytest.fixture(scope="session")
def media(tmp_path_factory):
    """clip.mp4 lasts one second. long.mp4 lasts 30, which is several spans."""
    folder = tmp_path_factory.mktemp("media")
    write_video(folder / "clip.mp4", filmed(portrait(), 30))
    write_video(folder / "empty-scene.mp4", filmed(faceless(), 30))
    write_video(folder / "long.mp4", filmed(portrait(), 900, 320, 180), {"g": "60"})
    (folder / "text.mp4").write_text("This is no video.\n" * 100)
    return folder


@pytest.fixture
def web():
    with Web() as server:
        yield server
