"""The inputs of a failing call, and the test that calls the kernel on them again."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from kernbench.arrays import frameworks, modules, subclasses
from kernbench.arrays.dtypes import Host
from kernbench.call.binding import Binding
from kernbench.call.call import Call
from kernbench.capture import call_files, stored_arrays
from kernbench.capture.pytest_file import PytestFile
from kernbench.capture.stored_arrays import StoredArray
from kernbench.errors import UsageError
from kernbench.support import files, units
from kernbench.tensors import variations
from kernbench.tensors.slots import Slot
from kernbench.tensors.tracking import Role

MOST_BYTES = 256 << 20
"""Of inputs that are copied to the host at every refusal, in case they are to be saved."""
_LONGEST_NAME = 80


class Reproducer:
    """A call's inputs and test, as host arrays and text, which keep no device memory alive."""

    def __init__(
        self,
        call: Call,
        binding: Binding,
        options: Mapping[str, Any],
        *,
        with_earlier: bool = False,
        is_limited: bool = True,
    ) -> None:
        """Take the draw that is loaded. The test passes `options` too, such as its stress."""
        arguments, plan = call.arguments, call.differentiation
        functions = {
            "kernel": binding.implementation.fn,
            "reference": None if call.options.reference is None else call.reference_function,
        }
        state = {
            role: {k: v for k, v in module.state_dict().items() if frameworks.of(v)}
            for role, fn in functions.items()
            if (module := _module_of(fn)) is not None
            if not any(map(subclasses.hides_values, modules.tensors(module)))
        }
        self.name, self._file = binding.name, PytestFile(call, binding.name, options, list(state))
        self._nbytes = sum(slot.nbytes for slot in arguments.inputs)
        self._nbytes += sum(tensor.nbytes for tensor in frameworks.arrays_in(state))
        self._calls: list[dict[str, Any]] = []
        if is_limited and self._nbytes > MOST_BYTES:
            return
        draws = _values(binding, with_earlier=with_earlier)

        def store(array: Any) -> StoredArray:
            if (slot := arguments.slot_of(array)) is None:
                return StoredArray.of(array, Role.CONSTANT, [stored_arrays.on_host(array)])
            # The binding's may be a view with other strides, or of another framework.
            own = binding.arrays[slot]
            laid_out = own if frameworks.owner(own) is slot.framework else array
            return StoredArray.of(laid_out, slot.role, draws.get(slot, ()))

        split = len(arguments.args) - (len(plan.dout) if plan and plan.is_derived else 0)
        fields = {
            "target": binding.name,
            "args": arguments.args[:split],
            "kwargs": arguments.kwargs,
            "dout": arguments.args[split:],
            "state": state,
            "stress": arguments.stress and variations.names(arguments.stress),
        }
        encoder = call_files.Encoder(store)
        self._calls = [{name: encoder.encode(value) for name, value in fields.items()}]
        self._arrays = encoder.arrays

    def write(self, folder: str | os.PathLike[str], title: str = "") -> Path:
        """Give the path of the test. Its inputs are in a folder of the same name, without test_."""
        if not self._calls:
            raise UsageError(
                f"its inputs of {units.format_bytes(self._nbytes)} were not kept, being over "
                f"{units.format_bytes(MOST_BYTES)}; run it again with --kernbench-reproducers=DIR"
            )
        parent = files.typed(folder)
        files.require_place_for(parent / "test_.py")
        name = re.sub(r"[^0-9A-Za-z]+", "_", f"{title} {self.name}")[:_LONGEST_NAME].strip("_")
        try:
            inputs = _new_folder(parent, name or "kernel")
            call_files.write(inputs, self._calls, self._arrays)
            path = parent / f"test_{inputs.name}.py"
            files.write_whole(path, self._file.text(inputs).encode())
        except OSError as error:
            cause = f"cannot write a reproducer to {parent}: {error.strerror}"
            raise UsageError(f"{cause}; choose another folder") from None
        return path


def _module_of(fn: Any) -> Any:
    """The module that `fn` is, or is a method of."""
    return next(filter(modules.is_module, (fn, getattr(fn, "__self__", None))), None)


def _new_folder(parent: Path, name: str) -> Path:
    for number in count(1):
        folder = parent / (name if number == 1 else f"{name}_{number}")
        if not (parent / f"test_{folder.name}.py").exists():
            try:
                folder.mkdir(parents=True)
            except FileExistsError:
                continue
            return folder
    raise AssertionError


def _values(binding: Binding, *, with_earlier: bool) -> dict[Slot, list[Host]]:
    """Each input's values before the call. `with_earlier`, those of two draws that alternate."""
    arguments, draw = binding.arguments, binding.arguments.draw
    if not all(arguments.holds(slot, arguments.values(slot)) for slot in arguments.read_only):
        arguments.restore()
    found: dict[Slot, list[Host]] = {slot: [] for slot in arguments.inputs}
    for each in (0, draw or 1) if with_earlier else (draw,):
        if each != arguments.draw:
            arguments.load(each)
        for slot in (s for s, kept in found.items() if not kept or s in arguments.redrawn):
            found[slot].append(stored_arrays.on_host(arguments.values(slot)))
    if draw != arguments.draw:
        arguments.load(draw)
    return found
