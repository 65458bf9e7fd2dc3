"""The `tensors` fixture's factory."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from kernbench.errors import UsageError
from kernbench.tensors import chunks, dtypes, frameworks, markers, recipes
from kernbench.tensors.dtypes import DType, Host
from kernbench.tensors.frameworks.base import MutableFramework
from kernbench.tensors.ledger import Entry, GuardedBuffer, Ledger, Role

if TYPE_CHECKING:
    from kernbench.devices.base import Device

Shape = int | Iterable[int]


class Tensors:
    """Makes a framework's own arrays on one device.

    Random values depend only on the seed and on the order of draws, so every device gets the same.
    """

    def __init__(self, device: Device, ledger: Ledger, framework: str | None = None) -> None:
        self._device = device
        self._ledger = ledger
        self._framework = frameworks.named(framework or device.framework)
        self._location = "cpu" if framework == "numpy" else device.location

    def using(self, framework: str) -> Tensors:
        """The same factory for 'torch', 'jax', 'cupy' or 'numpy' arrays."""
        if not frameworks.named(framework).reaches(self._device.kind):
            raise UsageError(
                f"this build of {framework} cannot use {self._device.name}; install one that can, "
                "or narrow the test with @pytest.mark.kernbench(devices=[...])"
            )
        return Tensors(self._device, self._ledger, framework)

    def uniform(
        self, shape: Shape, low: float = -1, high: float = 1, dtype: Any = "float32"
    ) -> Any:
        kind = dtypes.resolve(dtype)
        return self._draw(recipes.uniform(low, high, kind), shape, kind)

    def normal(self, shape: Shape, mean: float = 0, std: float = 1, dtype: Any = "float32") -> Any:
        kind = dtypes.resolve(dtype)
        return self._draw(recipes.normal(mean, std, kind), shape, kind)

    def integers(self, shape: Shape, low: int, high: int, dtype: Any = "int64") -> Any:
        """Whole numbers from `low` up to, but not including, `high`."""
        kind = dtypes.resolve(dtype)
        return self._draw(recipes.integers(low, high, kind), shape, kind)

    def ragged(
        self,
        lengths: Iterable[int],
        width: int,
        low: float = -1,
        high: float = 1,
        dtype: Any = "float32",
    ) -> tuple[Any, Any]:
        """Uniform rows of stacked sequences, and the int64 offsets that delimit them."""
        offsets = np.cumsum([0, *_shape(lengths)], dtype=np.int64)
        return self.uniform((offsets[-1], width), low, high, dtype), self.from_numpy(offsets)

    def full(self, shape: Shape, value: complex, dtype: Any = "float32") -> Any:
        return self._place(_shape(shape), np.array(value, dtypes.resolve(dtype)), Role.INPUT)

    def arange(
        self, start: float, stop: float | None = None, step: float = 1, dtype: Any = "float32"
    ) -> Any:
        start, stop = (0, start) if stop is None else (start, stop)
        if step == 0:
            raise UsageError("arange needs a step other than 0")
        self._require_memory((max(0, math.ceil((stop - start) / step)),), dtypes.resolve(dtype))
        return self.from_numpy(np.arange(start, stop, step), dtype)

    def pattern(
        self, shape: Shape, period: int = 10, step: float | None = None, dtype: Any = "float32"
    ) -> Any:
        """A ramp: element i is `step * (i % period)`. The step is 0.2, or 1 for integers."""
        kind, dims = dtypes.resolve(dtype), _shape(shape)
        if period < 1:
            raise UsageError(f"pattern needs a period of 1 or more, but got {period}")
        if step is None:
            step = 0.2 if dtypes.is_inexact(kind) else 1
        self._require_memory(dims, kind)
        return self.from_numpy(np.resize((step * np.arange(period)).astype(kind), dims))

    def from_numpy(self, array: Any, dtype: Any = None) -> Any:
        """A copy on the device. It keeps the array's dtype unless one is given."""
        values = frameworks.to_host(array)
        kind = dtypes.resolve(values.dtype if dtype is None else dtype)
        return self._place(values.shape, values.astype(kind, copy=False), Role.INPUT)

    def empty(self, shape: Shape, dtype: Any = "float32") -> Any:
        """An output: the kernel must write every element."""
        return self._writable(shape, dtype, Role.OUTPUT)

    def scratch(self, shape: Shape, dtype: Any = "float32") -> Any:
        """Workspace that the kernel may write. It starts as zeros and is never checked."""
        return self._writable(shape, dtype, Role.SCRATCH)

    def constant(self, array: Any, dtype: Any = None) -> Any:
        """Mark weights that are never redrawn or perturbed, copying them here if need be."""
        framework = frameworks.of(array)
        here = framework is not None and framework.location(array) == self._location
        foreign_host = isinstance(array, np.ndarray) and framework is not self._framework
        if not here or foreign_host or dtype is not None:
            array = self.from_numpy(array, dtype)
        entry = self._ledger.exact(array)
        if entry is None:
            return self._ledger.add(Entry(array, Role.CONSTANT))
        entry.role, entry.recipe = Role.CONSTANT, None
        return array

    def _draw(self, sampler: recipes.Sampler, shape: Shape, dtype: DType) -> Any:
        recipe = recipes.Recipe(
            sampler, _shape(shape), dtype, self._ledger.seed, self._ledger.draws
        )
        self._ledger.draws += 1
        self._require_memory(recipe.shape, dtype)
        array = self._place(recipe.shape, recipe.values(0), Role.INPUT)
        entry = self._ledger.entries[-1]
        entry.recipe, entry.checksum = recipe, chunks.checksum(self._framework.to_host(array))
        return array

    def _writable(self, shape: Shape, dtype: Any, role: Role) -> Any:
        if not isinstance(self._framework, MutableFramework):
            raise UsageError(
                f"{self._framework.name} arrays cannot be written; return the result instead"
            )
        kind = dtypes.resolve(dtype)
        filling = markers.poison(kind, 0) if role is Role.OUTPUT else np.zeros((), kind)
        return self._place(_shape(shape), filling, role)

    def _place(self, shape: tuple[int, ...], values: Host, role: Role) -> Any:
        self._require_memory(shape, values.dtype)
        framework = self._framework
        if not isinstance(framework, MutableFramework):
            array = framework.from_host(np.broadcast_to(values, shape), self._location)
            return self._ledger.add(Entry(array, role))
        serial = len(self._ledger.entries)
        buffer = GuardedBuffer(framework, shape, values.dtype, self._location, serial)
        framework.write(buffer.array, values)
        return self._ledger.add(Entry(buffer.array, role, buffer))

    def _require_memory(self, shape: tuple[int, ...], dtype: DType) -> None:
        nbytes = math.prod(shape) * dtype.itemsize
        self._device.require_memory(nbytes, f"a {dtype} array of shape {shape}")


def _shape(shape: Any) -> tuple[int, ...]:
    try:
        dims = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    except TypeError:
        dims = (-1,)
    if min(dims, default=0) < 0:
        raise UsageError(f"{shape!r} is not a shape; use whole numbers, 0 or more, such as (64, 8)")
    return dims
