import pytest

from neaw.data import Preprocessing, load_files
from support.clouds import write


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("NEAW_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Write a file and load its points, by default as they are."""
    monkeypatch.setattr("neaw.data.files.time.sleep", lambda seconds: None)  # Nothing is cached, so need not wait.

    def read(name, content, scaling="none", **settings):
        return load_files([write(tmp_path / name, content)], Preprocessing(scaling=scaling, **settings))[0]

    return read
