"""Each wrong kernel is refused under stress, and its corrected twin passes."""

import pytest
from shipped_bugs import BUGS

from kernbench import AccuracyError

pytestmark = pytest.mark.kernbench(devices=["cpu"])


@pytest.mark.parametrize("name", BUGS)
def test_the_bug_is_caught(kerncheck, tensors, name):
    with pytest.raises(AccuracyError, match="are wrong"):
        BUGS[name].check(kerncheck, tensors, fixed=False, stress=True)


@pytest.mark.parametrize("name", BUGS)
def test_its_twin_passes(kerncheck, tensors, name):
    assert BUGS[name].check(kerncheck, tensors, fixed=True, stress=True).stress["tried"]
