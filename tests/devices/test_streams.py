"""Stream configurations, transfers, and the device memory that a row reports."""

import time

import numpy as np
import pytest
from formulas import double

import kernbench as kb

on_cpu = pytest.mark.kernbench(devices=["cpu"])
on_cuda = pytest.mark.kernbench(devices=["cuda"])
CONFIGURATIONS = ["default", "exec", "io", "exec+io", "multi"]


def configured(device, name):
    roles = {"exec", "io"}.intersection(name.split("+"))
    supplied = {role: device.xp.cuda.Stream(non_blocking=True) for role in roles}
    return device.streams(**supplied, multi=name == "multi")


@pytest.mark.parametrize("role", ["exec", "io"])
def test_multi_with_a_supplied_stream_is_refused_at_once(device, role):
    with pytest.raises(kb.UsageError, match=f"multi=True .* cannot be given {role}="):
        device.streams(multi=True, **{role: object()})


@on_cpu
def test_the_cpu_has_only_the_default(kerncheck, device, tensors):
    with device.streams():
        assert kerncheck(double, tensors.normal(4), reference=double).error == 0
    with pytest.raises(kb.UsageError, match="streams needs a CUDA device, not cpu"):
        device.streams(multi=True)
    with pytest.raises(kb.UsageError, match="transfers= needs a CUDA device"):
        kerncheck(double, tensors.normal(4), reference=double, transfers=True)


@pytest.mark.parametrize("transfers", [-1, 1.5, "yes"])
def test_transfers_is_a_count(kerncheck, tensors, transfers):
    with pytest.raises(kb.UsageError, match="pass True, or a number of requests"):
        kerncheck(double, tensors.normal(4), reference=double, transfers=transfers)


@on_cuda
def test_what_is_no_stream_is_refused(device):
    with pytest.raises(kb.UsageError, match=r"exec= is a int; pass cupy.cuda.Stream\(\)"):
        device.streams(exec=7)


@on_cuda
@pytest.mark.parametrize("maker", ["cupy", "torch"])
def test_both_frameworks_launch_on_the_supplied_stream(kerncheck, device, tensors, maker):
    torch, cuda, seen = pytest.importorskip("torch"), device.xp.cuda, set()
    stream = cuda.Stream() if maker == "cupy" else torch.cuda.Stream()

    def current():
        return cuda.get_current_stream().ptr, torch.cuda.current_stream().cuda_stream

    def kernel(x):
        seen.update(current())
        return double(x)

    before = current()
    with device.streams(exec=stream):
        kerncheck(kernel, tensors.normal(4), reference=double)
    assert seen == {stream.ptr if maker == "cupy" else stream.cuda_stream}
    assert current() == before


@on_cuda
@pytest.mark.parametrize("transfers", [False, True, 3])
@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_results_agree(kerncheck, device, tensors, name, transfers):
    x, y = tensors.normal((300, 7)), tensors.empty((300, 7))
    expected = double(device.to_host(x))
    returning = {"cupy": double, "with gaps": lambda x: double(x).repeat(2, 1)[:, ::2]}
    options = {"reference": double, "transfers": transfers}
    with configured(device, name) as streams:
        assert streams.name == name
        results = [
            *kerncheck(returning, x, **options).racers.values(),
            kerncheck(lambda x, y: np.multiply(x, 2, y), x, y, **options),
            kerncheck(lambda x: np.multiply(x, 2, x), x, outputs=[x], **options),
        ]
    for result in results:
        assert isinstance(result.output, np.ndarray) == bool(transfers)
        np.testing.assert_array_equal(device.to_host(result.output), expected)


@on_cuda
def test_transfers_serve_pytorch_and_several_outputs(kerncheck, device, tensors):
    pytest.importorskip("torch")

    def kernel(x, rows):
        return x.T + 1, x[rows].sum()

    x, rows = tensors.normal((5, 3)), tensors.integers(9, 0, 5)
    with device.streams(multi=True):
        in_torch = kb.Implementation(kernel, framework="torch")
        result = kerncheck(in_torch, x, rows, reference=kernel, transfers=2)
    np.testing.assert_array_equal(result.output[0], device.to_host(x).T + 1)


@on_cuda
def test_an_input_with_gaps_cannot_be_transferred(kerncheck, tensors):
    with pytest.raises(kb.UsageError, match="transfers= cannot copy x"):
        kerncheck(double, tensors.normal(8)[::2], reference=double, transfers=True)


@on_cuda
@pytest.mark.parametrize("transfers", [1, 3])
@pytest.mark.parametrize("wait", ["_await_upload", "_await_kernel"])
def test_a_missing_wait_around_the_kernel_is_caught(
    kerncheck, device, tensors, monkeypatch, wait, transfers
):
    def slow_on_the_host(x, y):
        np.multiply(x, 2, y)
        time.sleep(0.02)

    monkeypatch.setattr(f"kernbench.call.transfers.TransferBinding.{wait}", lambda *_: None)
    arrays = tensors.normal(8), tensors.empty(8)
    with configured(device, "exec+io"), pytest.raises(kb.AccuracyError):
        kerncheck(slow_on_the_host, *arrays, reference=double, transfers=transfers)


@on_cuda
def test_a_kernel_that_is_one_request_late_is_caught(kerncheck, tensors):
    def late(x, kept, y):
        np.multiply(kept, 2, y)
        kept[...] = x

    arrays = tensors.normal(8), tensors.scratch(8), tensors.empty(8)
    with pytest.raises(kb.AccuracyError, match="zero where the reference is not"):
        kerncheck(late, *arrays, reference=double, transfers=2)


@on_cuda
def test_an_input_and_an_output_may_be_parts_of_one_array(kerncheck, tensors):
    x, y = tensors.normal((2, 64))
    options = {"reference": lambda x, _: 2 * x, "outputs": [y], "transfers": True}
    assert kerncheck(lambda x, y: np.multiply(x, 2, y), x, y, **options).error == 0


@on_cuda
@pytest.mark.parametrize("producer", ["io", "exec"])
@pytest.mark.parametrize("waits", [True, False])
def test_a_kernel_that_does_not_wait_for_its_other_stream_is_caught(
    kerncheck, device, tensors, producer, waits
):
    """The faulty kernel stands for one whose producer is always in time, unless it is delayed."""
    arrays = tensors.normal(8), tensors.scratch(8), tensors.empty(8)
    with configured(device, "exec+io") as streams:
        first, second = (streams.io, streams.exec)[:: 1 if producer == "io" else -1]

        def kernel(x, landed, y):
            is_delayed = not first.done
            with first:
                np.positive(x, landed)
            if waits or not is_delayed:
                second.wait_event(first.record())
            with second:
                np.multiply(landed, 2, y)
            time.sleep(0.03)  # The delay grows with the call, and must outlast a busy host.

        if waits:
            assert kerncheck(kernel, *arrays, reference=double).error == 0
        else:
            with pytest.raises(kb.AccuracyError, match=f"the {producer} stream was held back"):
                kerncheck(kernel, *arrays, reference=double)


@on_cuda
@pytest.mark.parametrize(("name", "count"), [("default", 1), ("exec", 1), ("multi", 6)])
def test_spread_deals_branches_out_and_joins_them(kerncheck, device, tensors, name, count):
    used = set()
    with configured(device, name) as streams:

        def kernel(x, rows, y):
            def branch(index):
                used.add(device.xp.cuda.get_current_stream().ptr)
                np.add(y[index], x[index], rows[index])

            y[...] = x
            streams.spread(*(lambda index=index: branch(index) for index in range(8)))
            y[...] = rows

        arrays = tensors.normal((8, 5)), tensors.scratch((8, 5)), tensors.empty((8, 5))
        assert kerncheck(kernel, *arrays, reference=double).error == 0
    assert len(used) == count


@on_cuda
def test_rows_tell_of_transfers_and_memory(bench, device):
    result = bench(
        """
        import functools
        from kernbench.devices import instruments

        def slow_double(x):
            instruments.kernel("spin")((1,), (1,), (np.uint64(2_000_000),))
            return (x + 0) * 2

        def test_it(kernbench, device, tensors):
            x, options = tensors.normal(1 << 18), dict(reference=double, items=(5, "things"))
            kernbench(slow_double, x, name="plain", **options)
            workspace = functools.cache(lambda: device.xp.empty(1 << 20, "f4"))
            kernbench(lambda x: (workspace(), double(x))[1], x, name="lazy", **options)
            kernbench(slow_double, x, name="serial", transfers=3, **options)
            with device.streams(io=device.xp.cuda.Stream(non_blocking=True)):
                kernbench(slow_double, x, name="piped", transfers=3, **options)
        """,
        device="cuda",
        subprocess=True,
    )
    plain, serial, piped = (
        result.records[f"test_it[cuda][{name}]"] for name in ("plain", "serial", "piped")
    )
    assert (plain["peak_memory"], plain["streams"], plain["transfers"]) == (3 << 20, "default", 0)
    assert result.records["test_it[cuda][lazy]"]["peak_memory"] == 6 << 20
    assert (piped["streams"], piped["transfers"], piped["items"]) == ("io", 3, [15, "things"])
    if piped["timer"] == "trace":
        assert serial["overlap"] == 0 < piped["overlap"]
    result.stdout.fnmatch_lines(["*peak device memory: *", "*serial: slow_double (3 requests)*"])
