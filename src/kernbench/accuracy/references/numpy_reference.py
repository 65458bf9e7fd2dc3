"""References written in NumPy, run on the host or, through CuPy, on a GPU."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from kernbench.accuracy.references import base, numpy_threads, numpy_tracing
from kernbench.accuracy.tolerance.operations import Lineage
from kernbench.accuracy.tolerance.shaker import Shaker
from kernbench.arrays import compute, dtypes, frameworks, outputs, tree
from kernbench.arrays.compute import Array
from kernbench.tensors.slots import Slot


class ReturnedJaxArrays(BaseException):
    """JAX takes NumPy's float64 arrays, but silently computes in float32."""


class NumpyReference(base.Reference):
    framework = "numpy"

    def wide(self, slot: Slot) -> Array:
        return compute.widened(self._given(slot))

    def _run_as_written(self) -> Any:
        """NumPy is slow and inexact in narrower types, so those are run in float32."""

        def given(slot: Slot) -> Array:
            array = self._given(slot)
            is_narrow = slot in self.arguments.floats and array.itemsize < 4 and self.widens
            return compute.as_float32(array) if is_narrow else frameworks.clone(array)

        return self._run_plainly(given)

    def _learn_dtypes(self) -> None:
        arrays = {slot: frameworks.clone(self._given(slot)) for slot in self.arguments.inputs}
        with self._written_dtypes.learning():
            self._bound(arrays)()

    def _run_wide(self, shaker: Shaker | None) -> Any:
        if shaker is None:
            returned = self._run_plainly(self.wide)
            if any(frameworks.dtype_of(each) == "float32" for each in outputs.split(returned)):
                self.unwidened.add("a cast to float32")
            return returned
        arrays = {slot: (self.wide(slot), Lineage.NONE) for slot in self.arguments.inputs}
        for slot in self.arguments.floats:
            arrays[slot] = shaker.input(arrays[slot][0], slot.dtype, base.is_data(slot))
        traced = {s: numpy_tracing.traced(a, shaker, lineage) for s, (a, lineage) in arrays.items()}
        found = outputs.split(self._run_on_subclass(traced, self.wide))
        floats = {slot: self.wide(slot) for slot in self.arguments.floats}
        if not shaker.steps and any(map(_is_float, found)):
            # The whole reference is one step that cannot be seen.
            disturbed = self.on({slot: shaker.disturbed(each) for slot, each in floats.items()})
            found = outputs.split(disturbed._run_plainly(disturbed.wide))
        return tuple(
            numpy_tracing.plain(each)
            if numpy_tracing.is_traced(each)
            else base.unseen(each, shaker, list(floats.values()))
            for each in found
        )

    def _run_plainly(self, given: Callable[[Slot], Array]) -> Any:
        arrays = {slot: given(slot) for slot in self.arguments.inputs}
        if self.framework == "numpy" and numpy_threads.is_worthwhile(list(arrays.values())):
            arrays = {slot: numpy_threads.threaded(array) for slot, array in arrays.items()}
            returned = tree.rebuild(self._run_on_subclass(arrays, given), numpy_threads.plain)
        else:
            returned = self._call(arrays)
        if any(frameworks.owner(array).name == "jax" for array in frameworks.arrays_in(returned)):
            raise ReturnedJaxArrays
        return returned

    def _run_on_subclass(self, arrays: dict[Slot, Array], given: Callable[[Slot], Array]) -> Any:
        """Compiled code may accept no subclass of an array, and then gets plain ones."""
        try:
            return self._call(arrays)
        except Exception as error:
            if base.is_ours(error):
                raise
            arrays.clear()  # To make room for the plain ones.
        return self._call({slot: given(slot) for slot in self.arguments.inputs})

    def _call(self, arrays: dict[Slot, Array]) -> Any:
        call = self._bound(arrays)
        with warnings.catch_warnings(), self._written_dtypes.answering():
            # What JAX says of float64 arrays, before it turns out to be the framework.
            warnings.filterwarnings("ignore", "Explicitly requested dtype")
            return call()

    def _given(self, slot: Slot) -> Array:
        values = compute.computable(self.values(slot))
        return frameworks.convert(values, frameworks.named(self.framework), self.device.location)


class CupyReference(NumpyReference):
    framework = "cupy"


def _is_float(output: Any) -> bool:
    return output is not None and dtypes.is_inexact(frameworks.dtype_of(output))
