"""What only the CUDA code does: streams, and offsets that the host has not seen."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kernel_calls import NAMES, SIZES, as_into, assert_outputs, convert, expected_outputs, host_call

import kernbench as kb

pytestmark = pytest.mark.kernbench(devices=["cuda"])


@pytest.mark.parametrize("name", NAMES)
def test_all_work_goes_to_the_current_stream(tuned, device, name):
    """A capture sees only its own stream, so work on any other would be missing from the replay."""
    cupy = device.xp
    args, params = host_call(name, 32, variant=3)
    expected = expected_outputs(name, args, params)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        inputs = convert(cupy.asarray, args)
        outputs = [cupy.empty(output.shape, "float32") for output in expected]
        tuned(name)(*inputs, **params, into=as_into(outputs))
        stream.begin_capture()
        tuned(name)(*inputs, **params, into=as_into(outputs))
        graph = stream.end_capture()
        for output in outputs:
            output.fill(np.nan)
        graph.launch(stream)
        stream.synchronize()
    assert_outputs(device, as_into(outputs), expected)


@pytest.mark.parametrize(
    ("name", "n"), [("seqpool", 32), ("gru", 32), ("gru", 5), ("lstm", 32), ("lstm", 5)]
)
def test_bad_offsets_on_the_device(tuned, device, name, n):
    """Dispatch waits for them and refuses. The implementation does not wait, and stays inside."""
    args, params = host_call(name, n, variant=1)
    expected = expected_outputs(name, args, params)
    inputs = convert(device.xp.asarray, args)
    params["offsets"] = device.xp.asarray([-5, 1 << 40, 2, -1])
    with pytest.raises(kb.UsageError, match="offsets run from"):
        getattr(kb.kernels, name)(*inputs, **params)

    memories = [device.xp.zeros((3, *wanted.shape), "float32") for wanted in expected]
    tuned(name)(*inputs, **params, into=as_into([memory[1] for memory in memories]))
    for memory in memories:
        assert memory.any(axis=(1, 2)).tolist() == [False, True, False]


def test_a_host_into_is_refused(device):
    with pytest.raises(kb.UsageError, match="on the host"):
        kb.kernels.vexp(device.xp.ones(3, "float32"), into=np.empty(3, np.float32))


@pytest.mark.parametrize(
    ("name", "family"),
    [("hsum", "reductions"), ("softmax", "normalization"), ("seqpool", "pooling")],
)
def test_the_launches_for_a_card_without_clusters(tuned, device, monkeypatch, name, family):
    def check(size):
        args, params = host_call(name, *size)
        outputs = tuned(name)(*convert(device.xp.asarray, args), **params)
        assert_outputs(device, outputs, expected_outputs(name, args, params))

    monkeypatch.setattr(f"kernbench.kernels.{family}.cuda.has_clusters", lambda _: False)
    # Another thread has none of the plans that were made with clusters.
    with ThreadPoolExecutor(1) as pool:
        list(pool.map(check, SIZES[name]))
