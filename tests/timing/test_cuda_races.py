"""Races on a GPU."""

import time

import numpy as np
import pytest

import kernbench as kb
from kernbench.engine.result import rows_of

pytestmark = [pytest.mark.kernbench(devices=["cuda"]), pytest.mark.slow, pytest.mark.alone]


def records(result):
    return {row.record.implementation: row.record for row in rows_of(result)[0]}


@pytest.mark.parametrize("timer", ["trace", "events"])
def test_calls_that_leave_the_device_are_ranked_by_wall_time(tensors, device, timer):
    pytest.importorskip("cupti")
    xp = device.xp

    def by_way_of_the_host(x):
        values = x.get()
        time.sleep(0.002)
        return xp.asarray(-values)

    def waiting(x):
        y = x * 2
        device.synchronize()
        time.sleep(0.002)
        return y * -0.5

    race = {
        "host": by_way_of_the_host,
        "waiting": waiting,
        "device": lambda x: x * 2 * 2 * 2 * 2 / -16,
    }
    result = kb.bench(race, tensors.normal(1000), reference=np.negative, timer=timer)
    found = {name: (r.leaves_device, r.clock) for name, r in records(result).items()}
    assert found == {"host": (True, "wall"), "waiting": (True, "wall"), "device": (False, "device")}
    assert result.best == "device"
    assert "(wall) !" in str(result)


def test_a_wait_at_the_end_does_not_leave_the_device(tensors, device):
    pytest.importorskip("cupti")

    def kernel(x):
        y = x * 2 / -2
        device.synchronize()
        return y

    [record] = records(kb.bench(kernel, tensors.normal(1000), reference=np.negative)).values()
    assert (record.leaves_device, record.clock) == (False, "device")


def test_jax_stays_on_the_device_and_leaves_room_for_others(tensors):
    jax = pytest.importorskip("jax")
    race = {"cupy": lambda x: x @ x.T, "jax": kb.Implementation(jax.jit(lambda x: x @ x.T), "jax")}
    result = kb.bench(race, tensors.normal((512, 512)), reference=race["cupy"], precision="tf32")
    assert not any(record.leaves_device for record in records(result).values())


def test_a_sustained_row_is_not_comparable_with_a_burst(tensors, device):
    a = tensors.normal((4096, 4096), dtype="float16")
    burst, held = (
        rows_of(kb.bench(device.xp.matmul, a, a, reference=None, flops=2 * 4096**3, sustained=s))[
            0
        ][0]
        for s in (False, True)
    )
    assert held.record.sustained
    assert "sustained" in burst.differences(held, "device")
    assert not any("burst" in warning for warning in held.record.warnings)
