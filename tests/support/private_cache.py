import pytest


@pytest.fixture(scope="module", autouse=True)
def private_cache(tmp_path_factory):
    """Import this into a test module to keep the data that it loads out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEAW_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
