"""How many of the wrong kernels in tests/shipped_bugs.py each check catches, and what stress costs.

pytest benchmarks/shipped_bug_rates.py -s
"""

from statistics import median
from time import perf_counter

import formulas
import numpy as np
import pytest
from shipped_bugs import BUGS, NumpyDraws, rms_norm

import kernbench as kb

USUAL_TOLERANCES = {4: 1e-4, 2: 1e-2}
WAYS = {"stress=False": {"stress": False}, "default": {}, "stress=True": {"stress": True}}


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
@pytest.mark.parametrize("source", ["the factory", "NumPy's generator"])
def test_rates(kerncheck, tensors, source):
    tensors = tensors if source == "the factory" else NumpyDraws(0)
    by_peer = sum(allclose_refuses(bug, tensors) for bug in BUGS.values())
    print(f"\nOn inputs from {source}, of {len(BUGS)} bugs\nallclose: {by_peer} caught")
    for way, options in WAYS.items():
        caught, twins = (
            [n for n, bug in BUGS.items() if is_refused(bug, kerncheck, tensors, **given)]
            for given in (options | {"fixed": False}, options | {"fixed": True})
        )
        print(f"{way}: {len(caught)} caught; twins refused: {twins or 'none'}")
        if way == "default":
            print("  missed:", ", ".join(name for name in BUGS if name not in caught))


@pytest.mark.parametrize("rows", [32, 128, 2048])
@pytest.mark.parametrize("name", ["softmax", "rms_norm", "attention", "axpy"])
def test_cost(kerncheck, kernbench, tensors, name, rows):
    kernel, shapes = {
        "softmax": (formulas.softmax, [(rows, 1024)]),
        "rms_norm": (rms_norm, [(rows, 1024), 1024]),
        "attention": (formulas.attention, [(rows, 64)] * 3),
        "axpy": (lambda x, y: 2 * x + y, [rows * 32] * 2),
    }[name]

    def run(fixture, **options):
        arrays, start = list(map(tensors.normal, shapes)), perf_counter()
        result = fixture(kernel, *arrays, reference=kernel, **options)
        return perf_counter() - start, result.time or 1

    print(f"\n{name} of {rows} rows:", end="")
    for label, fixture in (("checked", kerncheck), ("timed", kernbench)):
        turns = [
            (run(fixture, name=f"default-{n}"), run(fixture, name=f"plain-{n}", stress=False))
            for n in range(5)
        ]
        cost, change = (median(a[at] / b[at] for a, b in turns) for at in (0, 1))
        seconds = median(default[0] for default, _ in turns)
        print(f" {label} in {seconds * 1e3:.0f} ms, {cost:.1f} times stress=False;", end="")
    print(f" its time differs by {change - 1:+.1%}", end="")
