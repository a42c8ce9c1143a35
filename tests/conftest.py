import os

import pytest
from hypothesis import settings
from web import Web

from facesieve.pipeline import Analyzer
from facesieve.pipeline.sample_media import faceless, filmed, portrait, write_video

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def no_settings_of_the_user():
    kept = ("FACESIEVE_TEST_", "FACESIEVE_CACHE_DIR", "FACESIEVE_BASE_DIR")
    for name in [name for name in os.environ if name.startswith("FACESIEVE_") and not name.startswith(kept)]:
        del os.environ[name]


@pytest.fixture(scope="session")
def analyzer():
    with Analyzer("icaps-dino", workers=2) as analyzer:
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
