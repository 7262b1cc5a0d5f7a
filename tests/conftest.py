import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("MERCER_DATA"):
        pytest.skip("MERCER_DATA does not name the folder of public data sets")
    return Path(os.environ["MERCER_DATA"])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("MERCER_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"MERCER_NO_SKIPS is set, and this test skipped: {report.longrepr}"
    return report
