"""References written in NumPy, run on the host or, through CuPy, on a GPU."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any

from kernbench.accuracy.references import numpy_threads, numpy_tracing
from kernbench.accuracy.references.base import Reference
from kernbench.accuracy.tolerance.operations import Lineage
from kernbench.accuracy.tolerance.shaker import Shaker
from kernbench.arrays import compute, dtypes, frameworks, outputs, tree
from kernbench.arrays.compute import Array
from kernbench.errors import is_out_of_memory
from kernbench.tensors.slots import Slot


class ReturnedJaxArrays(Exception):
    """JAX takes NumPy's float64 arrays, but silently computes in float32."""


class NumpyReference(Reference):
    framework = "numpy"

    def _run(self, shaker: Shaker | None) -> Any:
        if shaker is None:
            with warnings.catch_warnings():
                # What JAX says of float64 arrays, before it turns out to be the framework.
                warnings.filterwarnings("ignore", "Explicitly requested dtype")
                return _unless_from_jax(self._run_exactly())
        arrays = self._wide_inputs()
        lineages = dict.fromkeys(arrays, Lineage.NONE)
        for slot in self.arguments.floats:
            arrays[slot], lineages[slot] = shaker.input(arrays[slot], slot.dtype)
        returned = self._call_on_subclass(
            {s: numpy_tracing.traced(a.copy(), shaker, lineages[s]) for s, a in arrays.items()},
            plain_inputs=lambda: arrays,
        )
        floats = [arrays[slot] for slot in self.arguments.floats]
        lineage = reduce(or_, lineages.values(), Lineage.NONE)
        return tuple(_finished(each, shaker, floats, lineage) for each in outputs.split(returned))

    def _run_exactly(self) -> Any:
        arrays = self._wide_inputs()
        if self.framework != "numpy" or not numpy_threads.is_worthwhile(list(arrays.values())):
            return self._call(arrays)
        arrays = {slot: numpy_threads.threaded(array) for slot, array in arrays.items()}
        return tree.rebuild(self._call_on_subclass(arrays, self._wide_inputs), numpy_threads.plain)

    def _call_on_subclass(
        self, inputs: dict[Slot, Array], plain_inputs: Callable[[], dict[Slot, Array]]
    ) -> Any:
        """Compiled code may accept no subclass of an array, and then gets the plain inputs."""
        try:
            return self._call(inputs)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            inputs.clear()  # To make room for the plain ones.
        return self._call(plain_inputs())

    def _wide_inputs(self) -> dict[Slot, Array]:
        return {slot: self.wide(slot) for slot in self.arguments.inputs}

    def wide(self, slot: Slot) -> Array:
        values = compute.computable(self.values(slot))
        wide = compute.widened(
            frameworks.convert(values, frameworks.named(self.framework), self.device.location)
        )
        return wide.astype("float32") if self._is_single and wide.dtype == "float64" else wide


class CupyReference(NumpyReference):
    framework = "cupy"


def has_jax_arrays(returned: Any) -> bool:
    return any(frameworks.owner(array).name == "jax" for array in frameworks.arrays_in(returned))


def _unless_from_jax(returned: Any) -> Any:
    if has_jax_arrays(returned):
        raise ReturnedJaxArrays
    return returned


def _finished(output: Any, shaker: Shaker, inputs: list[Array], lineage: Lineage) -> Any:
    if output is None or numpy_tracing.is_traced(output):
        return numpy_tracing.plain(output)
    array = compute.computable(output)
    if not dtypes.is_inexact(frameworks.dtype_of(array)):
        return array
    return shaker.unseen(inputs, compute.widened(array), lineage)
