"""A kernel may keep the addresses of its inputs only in prepare=."""

import itertools

import numpy as np
import pytest
from formulas import affine

import kernbench as kb
from kernbench import AccuracyError, Implementation

KEEPS = "Only prepare= may keep"


def bound_at_first_call(fn):
    kept = []

    def kernel(*args):
        kept[:] = kept or args
        return fn(*kept)

    return kernel


def affine_into(x, y):
    y[...] = affine(x)


def affine_in_place(x):
    x[...] = affine(x)


def test_a_kept_input(kerncheck, tensors):
    with pytest.raises(AccuracyError, match=KEEPS):
        kerncheck(bound_at_first_call(affine), tensors.normal((4, 9)), reference=affine)


def test_a_kept_input_and_output(kerncheck, tensors):
    x, y = tensors.normal(9), tensors.empty(9)
    with pytest.raises(AccuracyError, match=KEEPS):
        kerncheck(bound_at_first_call(affine_into), x, y, reference=affine)


def test_a_kept_list_of_arrays(kerncheck, tensors):
    arrays = [tensors.normal(9), tensors.normal(9)]
    with pytest.raises(AccuracyError, match=KEEPS):
        kerncheck(bound_at_first_call(sum), arrays, reference=sum)


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_the_copy_of_an_own_array_is_laid_out_as_it_is(axes):
    x = np.random.default_rng(0).normal(size=(2, 3, 5)).transpose(axes)
    seen = []

    def kernel(x):
        seen.append((x.ctypes.data, x.strides))
        return affine(x)

    kb.check(kernel, x, reference=affine)
    assert seen[0][0] != x.ctypes.data
    assert {each[0] for each in seen[1:]} == {x.ctypes.data}
    assert len({each[1:] for each in seen}) == 1
    with pytest.raises(AccuracyError, match=KEEPS):
        kb.check(bound_at_first_call(affine), x, reference=affine)


def test_a_part_of_a_larger_array_keeps_its_padding():
    padded = np.zeros(16)
    padded[:9] = np.random.default_rng(0).normal(size=9)

    def total(x):
        return np.lib.stride_tricks.as_strided(x, (16,)).sum()

    assert kb.check(total, padded[:9], reference=np.sum).status == "ok"


def test_prepare_may_keep_them(kerncheck, tensors):
    bound = Implementation(prepare=lambda x, y: lambda: affine_into(x, y))
    assert kerncheck(bound, tensors.normal(9), tensors.empty(9), reference=affine).status == "ok"


@pytest.mark.parametrize("is_right", [True, False])
@pytest.mark.parametrize("way", ["returns", "writes", "in place", "looks up"])
def test_a_function_that_the_test_has_bound_is_judged(kerncheck, tensors, way, is_right):
    x, y = tensors.normal(9), tensors.empty(9)
    kernel, args, options = {
        "returns": (lambda _: affine(x), [x], {}),
        "writes": (lambda *_: affine_into(x, y) or y, [x, y], {}),
        "in place": (lambda _: affine_in_place(x), [x], {"outputs": [x]}),
        "looks up": (lambda given: affine({id(x): x}[id(given)]), [x], {}),
    }[way]
    if is_right:
        assert kerncheck(kernel, *args, reference=affine, **options).status == "ok"
    else:
        with pytest.raises(AccuracyError, match="9 of 9 elements"):
            kerncheck(kernel, *args, reference=lambda x: affine(x) + 1, **options)


def test_a_fault_of_the_first_call_alone_is_not_excused(kerncheck, tensors):
    x = tensors.normal(9)
    calls = itertools.count()
    with pytest.raises(AccuracyError, match="9 of 9 elements"):
        kerncheck(lambda x: affine(x) + (next(calls) == 0), x, reference=affine)
    calls = itertools.count()
    with pytest.raises(ZeroDivisionError):
        kerncheck(lambda x: affine(x) + 0 // next(calls), x, reference=affine)


def test_a_bound_function_that_is_wrong_in_its_first_call_alone(kerncheck, tensors):
    x, y = tensors.normal(9), tensors.empty(9)
    calls = itertools.count()
    with pytest.raises(AccuracyError, match="never written"):
        kerncheck(lambda *_: affine_into(x, y) if next(calls) else None, x, y, reference=affine)

    def changing(*_):
        affine_into(x, y)
        x[0] += next(calls) == 0

    calls = itertools.count()
    with pytest.raises(AccuracyError, match="changed its input"):
        kerncheck(changing, x, y, reference=affine)


def test_the_copy_of_a_tensor_is_like_it(torch):
    x = torch.randn(2, 3, 4, 5, generator=torch.Generator().manual_seed(0))
    x = torch.nn.Parameter(x.contiguous(memory_format=torch.channels_last))
    seen = set()

    def kernel(x):
        seen.add((type(x), x.stride(), x.storage_offset(), x.requires_grad))
        return affine(x)

    kb.check(kernel, x, reference=affine)
    assert len(seen) == 1
    with pytest.raises(AccuracyError, match=KEEPS):
        kb.check(bound_at_first_call(affine), x, reference=affine)


@pytest.mark.kernbench(devices=["cuda"])
@pytest.mark.parametrize("copies_in", [False, True])
def test_a_graph_that_is_captured_at_the_first_call(kerncheck, torch, copies_in):
    state = {}

    def kernel(x):
        if not state:
            state.update(x=x.clone() if copies_in else x, graph=torch.cuda.CUDAGraph())
            affine(x)
            with torch.cuda.graph(state["graph"]):
                state["y"] = affine(state["x"])
        if copies_in:
            state["x"].copy_(x)
        state["graph"].replay()
        return state["y"].clone()

    x = torch.randn(64, 64, device="cuda")
    if copies_in:
        assert kerncheck(kernel, x, reference=affine).status == "ok"
    else:
        with pytest.raises(AccuracyError, match=KEEPS):
            kerncheck(kernel, x, reference=affine)
