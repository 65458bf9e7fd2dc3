"""A reproducer fails while its kernel is wrong, passes once it is mended, and stands alone."""

import importlib
import json
import pickle
import shutil
import sys

import numpy as np
import pytest

import kernbench as kb
from kernbench.capture import reproducer

pytestmark = pytest.mark.kernbench(devices=["cpu"])
LIBRARY = """
import numpy as np

WRONG = {}
_seen = {{}}

def tail(x, y, gain=2):
    whole = len(x) // 4 * 4 if WRONG else len(x)
    y[:whole] = gain * x[:whole]

def softplus(x):
    return np.log1p(np.exp(x)) if WRONG else np.logaddexp(0, x)

def relu(x):
    return np.fmax(x, 0) if WRONG else np.maximum(x, 0)

def by_address(x):
    dense = np.lib.stride_tricks.as_strided(x, strides=np.empty(x.shape, x.dtype).strides)
    return -(dense if WRONG else x)

def cached(x):
    return _seen.setdefault(x.ctypes.data, -x).copy() if WRONG else -x

def sums(x):
    return np.stack([row[:: -1 if WRONG and len(x) == 1 else 1].sum() for row in x])

def spoils(x):
    y = -x
    x[...] = 0 if WRONG else x
    return y if not WRONG else y + 1

def square(x):
    return x * (x.detach() if WRONG else x)

def square_backward(x, dy):
    return x * dy * (1 if WRONG else 2)

def crashes(x):
    if WRONG and len(x) == 3:
        import os
        os.abort()
    return -x
"""
HALF = 0.5


def halved(x):
    return x * HALF


@pytest.fixture
def library(pytester):
    def write(is_wrong):
        pytester.makepyfile(mylib=LIBRARY.format(is_wrong))
        shutil.rmtree(pytester.path / "__pycache__", ignore_errors=True)
        importlib.invalidate_caches()
        sys.modules.pop("mylib", None)

    write(True)
    pytester.syspathinsert()
    module = importlib.import_module("mylib")
    module.mend = lambda: write(False)
    return module


@pytest.fixture
def reproduces(pytester, library):
    def check(run, *args, saying="", **options):
        with pytest.raises(kb.AccuracyError) as failure:
            run(*args, **options)
        path = pickle.loads(pickle.dumps(failure.value)).save(pytester.path / "bug report")
        assert "FILL IN" not in path.read_text()
        result = pytester.runpytest_inprocess(path)
        result.assert_outcomes(failed=1)
        result.stdout.fnmatch_lines([f"E*AccuracyError*{saying}*"])
        library.mend()
        pytester.runpytest_inprocess(path).assert_outcomes(passed=1)
        return kb.Calls.load(path.with_name(path.stem.removeprefix("test_")))[0]

    return check


def test_a_shape_is_saved_shrunk(reproduces, library, kerncheck, tensors):
    arrays = tensors.normal((64, 9), dtype="bfloat16"), tensors.empty((64, 9), "bfloat16")
    options = {"reference": lambda x, gain: gain * halved(2 * x), "kwargs": {"gain": 3}}
    call = reproduces(kerncheck, library.tail, *arrays, stress=["shapes"], **options)
    assert [(a.shape, a.dtype.name) for a in call.args] == [((1, 1), "bfloat16")] * 2


def test_large_values(reproduces, library, kerncheck, tensors):
    call = reproduces(
        kerncheck, library.softplus, tensors.normal(999), reference=lambda x: np.logaddexp(0, x)
    )
    assert call.args[0].max() > 80


def test_a_planted_nan(reproduces, library, kerncheck, tensors):
    options = {"reference": lambda x: np.maximum(x, 0), "stress": ["nonfinite"]}
    assert np.isnan(
        reproduces(kerncheck, library.relu, tensors.normal((9, 9)), **options).args[0]
    ).any()


def test_strides(reproduces, library, kerncheck, tensors):
    x = tensors.normal((4, 6))
    call = reproduces(kerncheck, library.by_address, x, reference=np.negative, stress=["layout"])
    assert call.args[0].strides == (4, 16)
    np.testing.assert_array_equal(call.args[0], x)


def test_a_cached_result(reproduces, library, kerncheck, tensors):
    reproduces(kerncheck, library.cached, tensors.normal(9), reference=np.negative)


def test_an_input_that_the_kernel_has_spoilt(reproduces, library, kerncheck, tensors):
    x = tensors.normal(9)
    call = reproduces(kerncheck, library.spoils, x, reference=np.negative, saying="changed its")
    np.testing.assert_array_equal(call.args[0], x)


def test_a_guarantee(reproduces, library, kerncheck, tensors):
    options = {"reference": lambda x: x.sum(1), "guarantees": "batch-invariant"}
    reproduces(kerncheck, library.sums, tensors.normal((8, 3000)), saying="not kept", **options)


def test_a_backward_pass(reproduces, library, kerncheck, tensors):
    torch = pytest.importorskip("torch")
    x = tensors.using("torch").normal((5, 3))
    call = reproduces(kerncheck, library.square, x, reference=torch.square, passes="backward")
    assert call.dout[0].shape == (5, 3)


def test_a_backward_kernel(reproduces, library, kerncheck, tensors):
    arrays = tensors.normal(7), tensors.normal(7)
    reproduces(kerncheck.grad, library.square_backward, *arrays, reference=np.square)


def test_what_cannot_be_imported_is_marked(pytester, tensors):
    torch = pytest.importorskip("torch")
    layer, other = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
    with pytest.raises(kb.AccuracyError) as failure:
        kb.check(other, tensors.using("torch").normal((4, 3)), reference=layer)
    path = failure.value.save(pytester.path)
    pytester.runpytest_inprocess(path).stdout.fnmatch_lines(["E*complete the lines marked FILL IN"])
    filled = "import torch\n" + path.read_text().replace("= ...  #", "= torch.nn.Linear(3, 2)  #")
    path.write_text(filled)
    pytester.runpytest_inprocess(path).stdout.fnmatch_lines([f"E*{str(failure.value)[:30]}*"])
    assert failure.value.save(pytester.path) != path
    assert path.read_text() == filled


def test_a_name_stays_text(pytester, tensors):
    name = '../"""\nraise SystemExit("é")#'
    with pytest.raises(kb.AccuracyError) as failure:
        kb.check({name: halved}, tensors.normal(3), reference=np.exp, kwargs={})
    path = failure.value.save(pytester.path)
    assert path.parent == pytester.path
    pytester.runpytest_inprocess(path).stdout.fnmatch_lines(["E*FILL IN"])


def test_inputs_that_are_too_large_to_keep(tmp_path, tensors, monkeypatch):
    monkeypatch.setattr(reproducer, "MOST_BYTES", 100)
    with pytest.raises(kb.AccuracyError) as failure:
        kb.check(halved, tensors.normal(99), reference=np.exp)
    with pytest.raises(kb.UsageError, match="--kernbench-reproducers"):
        failure.value.save(tmp_path)


def test_the_option_keeps_failures_and_crashes_only(bench, pytester, library):
    body = """
        import mylib

        def test_right(kernbench, tensors):
            kernbench(double, tensors.normal(9), reference=double, stress=["shapes"])

        def test_race(kernbench, tensors):
            race = {"stable": lambda x: np.logaddexp(0, x), "naive": mylib.softplus}
            kernbench(race, tensors.normal(999), reference=race["stable"], on_error="record")

        def test_crash(kerncheck, tensors):
            kerncheck(mylib.crashes, tensors.normal(8), reference=np.negative, stress=["shapes"])
    """
    result = bench(body, "--kernbench-isolate", "--kernbench-reproducers=out", subprocess=True)
    result.stdout.fnmatch_lines(
        ["*during the stress draw shapes: x (3,)", "*reproducer: *crashes.py"]
    )
    names = ["crash_crashes", "race_naive"]
    assert sorted(p.name for p in (pytester.path / "out").iterdir()) == [
        *names,
        *(f"test_{n}.py" for n in names),
    ]
    (pytester.path / "test_it.py").unlink()
    pytester.runpytest_subprocess("out", "--kernbench-isolate").assert_outcomes(failed=2)
    library.mend()
    pytester.runpytest_inprocess("out").assert_outcomes(passed=2)
    index = json.loads((pytester.path / "out/crash_crashes/calls.json").read_text())
    assert (index["format"], index["arrays"][0]["shape"]) == (1, [3])
