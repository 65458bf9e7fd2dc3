"""A call leaves no array for the garbage collector, which does not know how large they are."""

import gc
import weakref

import numpy as np
import pytest
from formulas import double

import kernbench as kb
from kernbench.accuracy.expectation import Expectation
from kernbench.tensors.arguments import Arguments


def broken(x):
    raise ZeroDivisionError


def dense_only(x):
    assert x.flags.c_contiguous
    return 2 * x


@pytest.fixture
def alive(monkeypatch):
    """The objects that hold a call's arrays and its float64 answers, while they exist."""
    made, remaining = [], weakref.WeakSet()
    for kind in (Arguments, Expectation):

        def init(self, *args, own=kind.__init__, **kwargs):
            made.append(type(self))
            remaining.add(self)
            own(self, *args, **kwargs)

        monkeypatch.setattr(kind, "__init__", init)
    gc.disable()
    yield remaining
    gc.enable()
    assert Expectation in made


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        (double, {}),
        ({"a": double, "b": broken, "c": abs}, {"on_error": "record"}),
        (dense_only, {"stress": True}),
    ],
    ids=["plain", "failures", "stress"],
)
def test_after_a_benchmark(alive, device, kernel, options):
    x = kb.Tensors.on(device).normal((8, 50))
    kb.bench(kernel, x, reference=double, max_time=0.002, **options)
    assert not list(alive)


def test_after_the_passes_of_a_module(torch, t, alive, device):
    layers = torch.nn.Conv1d(64, 64, 3), torch.nn.Tanh()
    module = torch.nn.Sequential(*layers).to(device.location)
    kb.check(module, t.normal((4, 64, 256)), reference=module, passes=("forward", "backward"))
    assert not list(alive)


def test_a_refusal_keeps_no_answer(alive, tensors):
    with pytest.raises(kb.AccuracyError) as kept:
        kb.check(np.abs, tensors.normal(50), reference=double)
    assert kept.value.wrong_count
    assert not [each for each in alive if isinstance(each, Expectation)]


def test_nothing_keeps_a_scripts_arrays(alive):
    x = kb.Tensors.on("cpu").normal(100)
    kb.bench({"a": double, "b": broken}, x, reference=double, on_error="record", max_time=0.002)
    memory = weakref.ref(x.base if x.base.base is None else x.base.base)
    del x
    gc.collect()
    assert memory() is None
