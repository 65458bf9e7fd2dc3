"""Arguments that do not fit get one line with the cause and the fix, and nothing is written."""

import numpy as np
import pytest
from kernel_calls import NAMES, as_into, convert, expected_outputs, host_call

import kernbench as kb


@pytest.fixture
def refused(tuned, device):
    """Both dispatch and the tuned code itself must refuse."""

    def refused(match, name, args, params):
        for run in (getattr(kb.kernels, name), tuned(name)):
            with pytest.raises(kb.UsageError, match=match) as caught:
                run(*convert(device.xp.asarray, args), **params)
            assert "\n" not in str(caught.value)
            assert "; " in str(caught.value)

    return refused


@pytest.mark.parametrize(
    ("name", "index"),
    [(name, index) for name in NAMES for index in range(1, len(host_call(name, 8, variant=3)[0]))],
)
def test_an_input_that_is_too_short(refused, name, index):
    args, params = host_call(name, 8, variant=11)
    args[index] = args[index][:-1]
    refused("has shape", name, args, params)


@pytest.mark.parametrize("name", NAMES)
def test_a_wrong_into(refused, device, name):
    args, params = host_call(name, 8, variant=3)
    shapes = [output.shape for output in expected_outputs(name, args, params)]
    good = [device.xp.zeros(shape, "float32") for shape in shapes]
    for last, match in [
        (device.xp.zeros((*shapes[-1], 2), "float32"), "has shape"),
        (device.xp.zeros(shapes[-1], "int32"), "is int32"),
        (1.5, "not an array"),
    ]:
        refused(match, name, args, {**params, "into": as_into([*good[:-1], last])})
    refused("does not match", name, args, {**params, "into": (*good, good[0])})
    assert not any(buffer.any() for buffer in good)


@pytest.mark.kernbench(devices=["cpu"])
@pytest.mark.parametrize("name", ["vadd", "hsum", "softmax", "gru"])
def test_a_read_only_into(refused, name):
    args, params = host_call(name, 8)
    (into,) = expected_outputs(name, args, params)
    into.flags.writeable = False
    refused("read-only", name, args, {**params, "into": into})


@pytest.mark.parametrize("name", ["seqpool", "gru", "lstm"])
@pytest.mark.parametrize(
    ("offsets", "match"),
    [
        ((0, 3, 3, 9), "end them at 8"),
        ((1, 3, 3, 8), "start them at 0"),
        ((0, 99, -4, 8), "fall after index 1"),
        ((0.0, 8.0), "integers"),
        ((), "integers"),
        ([[0, 8]], "flat"),
    ],
)
def test_bad_offsets(refused, name, offsets, match):
    args = [np.ones((rows, 16 if name == "lstm" else 12), np.float32) for rows in (8, 4)]
    refused(match, name, args[: 1 + (name != "seqpool")], {"offsets": offsets})


@pytest.mark.parametrize(
    ("name", "shape", "params", "match"),
    [
        ("hmax", 0, {}, "no maximum"),
        ("softmax", (), {}, "no axis"),
        ("seqpool", 4, {}, r"\[rows, width\]"),
        ("seqpool", (2, 2), {"pool_type": "max"}, "sum, avg, sqrt"),
        ("gru_h1", 7, {}, "3 gates"),
        ("lstm_c1h1", 8, {"use_peephole": True}, "pass wp"),
        ("scale_chain", 2, {"scale": 1, "bias": 0, "steps": -1}, "0 or more"),
    ],
)
def test_bad_parameters(refused, name, shape, params, match):
    refused(match, name, [np.ones(shape, np.float32)], params)


def test_a_list_is_not_an_array():
    with pytest.raises(kb.UsageError, match="x is a list"):
        kb.kernels.vexp([1.0, 2.0])
