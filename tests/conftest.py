import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_ceilings(tmp_path_factory):
    """Ceilings measured beside other tests would be too low to keep."""
    with pytest.MonkeyPatch.context() as patch:
        if "KERNBENCH_CACHE_DIR" not in os.environ:
            patch.setenv("KERNBENCH_CACHE_DIR", str(tmp_path_factory.mktemp("ceilings")))
        yield
