import atexit
import gc
import os
import shutil

import pytest

from odpipeline.simulation.workspace import simulate
from odpipeline_tests.support import City

# As in the command: Dagster and numba hold millions of objects, which the collector would otherwise keep visiting.
gc.set_threshold(200_000)
atexit.register(gc.freeze)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failed_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_skipped_in_ci((yield))


def _failed_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI must run every test. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def tiny_run_template(tmp_path_factory):
    root = tmp_path_factory.mktemp("tiny")
    simulate(root, "tiny")
    City(root).compute()
    return root


@pytest.fixture
def tiny_run(tiny_run_template, tmp_path):
    """The folder of a private copy of a tiny simulated workspace, run to the end."""
    root = shutil.copytree(tiny_run_template, tmp_path / "tiny")
    City(root).compute()
    return root


@pytest.fixture
def tiny(tiny_run):
    return City(tiny_run)


@pytest.fixture
def city(tmp_path):
    """An empty folder, to be filled by the test."""
    return City(tmp_path / "city")
