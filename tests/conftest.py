import os

import pytest
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)  # the workers already fill the cores; tests of threading ask for more


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["NEAW_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def pytest_terminal_summary(terminalreporter):
    """List the manual's snippets that a test could only approach."""
    reports = terminalreporter.getreports("passed")
    notes = [note for report in reports for key, note in report.user_properties if key == "not run as written"]
    if notes:
        terminalreporter.section("snippets not run as written")
        terminalreporter.line("\n".join(sorted(notes)))
