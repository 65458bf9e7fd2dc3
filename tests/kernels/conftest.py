import numpy as np
import pytest
from kernel_calls import TUNED, host_call

import kernbench as kb


@pytest.fixture
def tuned(device):
    """Finds a kernel's tuned implementation, to call it without dispatch's own checks."""
    if device.kind == "cpu":
        pytest.importorskip("numba")

    def tuned(name):
        args, params = host_call(name, 4)
        offered = getattr(kb.kernels, name).implementations(device, *args, **params)
        return offered[TUNED[device.kind]]

    return tuned


@pytest.fixture
def _quiet_numpy():
    with np.errstate(all="ignore"):
        yield
