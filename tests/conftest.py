import multiprocessing
import os
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from mercer._solvers.learnt.family import Recipe

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Windows and macOS start processes in this way. The tests of forks call `os.fork` themselves.
multiprocessing.set_start_method("spawn", force=True)


def pytest_xdist_auto_num_workers(config):
    """Run the whole suite in parallel. A few named files start sooner in one process."""
    # Two of the slow tests at once would need too much memory.
    if config.args_source == config.ArgsSource.ARGS or config.option.markexpr == "slow":
        return 0
    # The workers inherit these settings. Idle threads would otherwise spin on each other's cores.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    return min(joblib.cpu_count(), 8)


def pytest_collection_modifyitems(items):
    """Start the longest tests first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("starts_first"))


def pytest_runtest_setup(item):
    for name, is_here in (("linux", sys.platform == "linux"), ("posix", os.name == "posix")):
        if (marker := item.get_closest_marker(name)) and not is_here:
            pytest.skip(*marker.args)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def few_steps():
    """Learn each kernel in three steps, for tests that fit often and do not judge the quality."""
    suited_to = Recipe.suited_to
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Recipe, "suited_to", lambda self, rows, steps=None: suited_to(self, rows, 3))
        yield


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("MERCER_DATA"):
        pytest.skip("MERCER_DATA does not name the folder of public data sets")
    return Path(os.environ["MERCER_DATA"])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip a test that needs one of the libraries that come late to a new Python."""
    try:
        return (yield)
    except ModuleNotFoundError as error:
        if error.name in ("onnxruntime", "polars", "rdkit"):
            pytest.skip(str(error))
        raise


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return failed_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return failed_if_skipped((yield))


def failed_if_skipped(report):
    if report.skipped and os.environ.get("MERCER_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"MERCER_NO_SKIPS is set, and this test skipped: {report.longrepr}"
    return report
