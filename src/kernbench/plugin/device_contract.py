"""Tests of what every device must do. To run them, from beside the conftest.py that adds yours:

pytest --pyargs kernbench.plugin.device_contract --kernbench-device=NAME
"""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import pytest

from kernbench.arrays import frameworks
from kernbench.devices.base import Device
from kernbench.devices.cpu import HOST
from kernbench.errors import AccuracyError
from kernbench.plugin.fixture_classes import KernBench, KernCheck
from kernbench.tensors.factory import Tensors
from kernbench.tensors.tracking import Scope


def _double(x: Any) -> Any:
    return x + x


def test_it_describes_itself(device: Device) -> None:
    described = json.loads(json.dumps(device.describe(), allow_nan=False))
    assert described["hardware"]
    assert described == device.describe()
    assert device.xp.__name__ == device.framework
    assert all(size is None or size > 0 for size in (device.free_bytes(), device.cache_bytes()))
    assert device.fault() is None


def test_arrays_live_where_it_says(device: Device, tensors: Tensors) -> None:
    for array in (tensors.normal(3), _double(tensors.normal(3))):
        framework = frameworks.owner(array)
        assert (framework.name, framework.location(array)) == (device.framework, device.location)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "int32", "uint8", "bool"])
@pytest.mark.parametrize("shape", [(), (0, 2), (5, 7)], ids=str)
def test_values_come_back_as_they_went(
    device: Device, tensors: Tensors, dtype: str, shape: tuple[int, ...]
) -> None:
    values = np.random.default_rng(0).integers(0, 3, shape).astype(dtype)
    np.testing.assert_array_equal(device.to_host(tensors.from_numpy(values)), values, strict=True)


def test_a_host_copy_is_a_copy(device: Device, tensors: Tensors) -> None:
    x = tensors.full(4, 1)
    device.to_host(x)[:] = 2
    assert device.to_host(x).tolist() == [1] * 4


def test_a_seed_gives_the_values_that_it_gives_on_the_cpu(device: Device) -> None:
    here, on_host = (Tensors(place, Scope(seed=5)).normal(100) for place in (device, HOST))
    np.testing.assert_array_equal(device.to_host(here), on_host, strict=True)


def test_a_wrong_result_is_refused(kerncheck: KernCheck, tensors: Tensors) -> None:
    with pytest.raises(AccuracyError, match="elements of the output are wrong"):
        kerncheck(lambda x: 2.001 * x, tensors.normal(100), reference=_double)


def test_an_unwritten_element_is_refused(kerncheck: KernCheck, tensors: Tensors) -> None:
    def all_but_the_last(x: Any, y: Any) -> None:
        y[:-1] = _double(x[:-1])

    with pytest.raises(AccuracyError, match="never written"):
        kerncheck(all_but_the_last, tensors.normal(100), tensors.empty(100), reference=_double)


def test_a_changed_input_is_refused(kerncheck: KernCheck, tensors: Tensors) -> None:
    def spoiling(x: Any) -> Any:
        y = _double(x)
        x[0] = 0
        return y

    with pytest.raises(AccuracyError, match="changed its input x"):
        kerncheck(spoiling, tensors.normal(100), reference=_double)


@pytest.mark.benchmark(max_time=0.002)
@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_a_kernel_that_works_in_place_is_timed_on_its_inputs(
    kernbench: KernBench, device: Device, tensors: Tensors, cache: str
) -> None:
    if cache == "cold" and device.cache_bytes() is None:
        pytest.skip(f"{device} does not give its cache's size")
    x, peaks = tensors.uniform(100, -1, 1), []

    def double_in_place(x: Any) -> None:
        x += x
        peaks.append(float(abs(x).max()))

    result = kernbench(double_in_place, x, reference=_double, outputs=[x], cache=cache)
    assert result.error == 0
    assert max(peaks) <= 2
    assert result.wall is None or result.wall > 0
