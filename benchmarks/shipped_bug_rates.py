"""How many of the wrong kernels in tests/shipped_bugs.py each check catches, and what stress costs.

pytest benchmarks/shipped_bug_rates.py -s
"""

from statistics import median
from time import perf_counter

import formulas
import numpy as np
import pytest
from shipped_bugs import BUGS, rms_norm

import kernbench as kb

USUAL_TOLERANCES = {4: 1e-4, 2: 1e-2}


def is_refused(bug, kerncheck, tensors, **options):
    try:
        bug.check(kerncheck, tensors, **options)
    except kb.AccuracyError:
        return True
    return False


def allclose_refuses(bug, tensors):
    """Against the corrected twin, on the same default draws."""
    inputs = bug.inputs(tensors)
    wrong, right = (bug.kernel(*inputs, fixed=fixed) for fixed in (False, True))
    limit = USUAL_TOLERANCES.get(right.itemsize, 0)
    return not np.allclose(wrong.astype(float), right.astype(float), limit, limit)


@pytest.mark.kernbench(devices=["cpu"])
def test_rates(kerncheck, tensors):
    ways = {
        "allclose": lambda bug: allclose_refuses(bug, tensors),
        "plain": lambda bug: is_refused(bug, kerncheck, tensors, fixed=False),
        "stress": lambda bug: is_refused(bug, kerncheck, tensors, fixed=False, stress=True),
        "twins": lambda bug: is_refused(bug, kerncheck, tensors, fixed=True, stress=True),
    }
    for way, refuses in ways.items():
        print(f"\n{way}: {sum(map(refuses, BUGS.values()))} of {len(BUGS)} refused", end="")


@pytest.mark.parametrize("rows", [32, 128, 2048])
@pytest.mark.parametrize("name", ["softmax", "rms_norm", "attention"])
def test_cost(kerncheck, kernbench, tensors, name, rows):
    kernel, shapes = {
        "softmax": (formulas.softmax, [(rows, 1024)]),
        "rms_norm": (rms_norm, [(rows, 1024), 1024]),
        "attention": (formulas.attention, [(rows, 64)] * 3),
    }[name]

    def seconds(stress):
        arrays, start = list(map(tensors.normal, shapes)), perf_counter()
        kerncheck(kernel, *arrays, reference=kernel, stress=stress)
        return perf_counter() - start

    def time(turn, stress):
        arrays, name = map(tensors.normal, shapes), f"{stress}-{turn}"
        return kernbench(kernel, *arrays, reference=kernel, stress=stress, name=name).time

    cost = median(seconds(True) / seconds(False) for _ in range(3))
    change = median(time(turn, True) / time(turn, False) for turn in range(3))
    print(
        f"\n{name} of {rows} rows: stress costs {cost:.1f} checks; time {change - 1:+.1%}", end=""
    )
