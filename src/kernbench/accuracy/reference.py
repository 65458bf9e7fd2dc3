"""Running the reference on one draw, or on variations of it."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable
from numbers import Number
from typing import Any

import numpy as np

from kernbench.accuracy import emulation
from kernbench.arrays import chunks, dtypes, frameworks
from kernbench.arrays.dtypes import Host
from kernbench.errors import UsageError
from kernbench.tensors.arguments import Arguments
from kernbench.tensors.slots import Slot, parameters

Variation = Callable[[Slot, Host], Host]

_LARGEST_COPIED = 16 << 20


class Reference:
    def __init__(self, fn: Callable[..., Any], arguments: Arguments, draw: int) -> None:
        self._fn = fn
        self.arguments = arguments
        self.draw = draw
        self.floats = [slot for slot in arguments.inputs if dtypes.is_inexact(slot.dtype)]
        self.names: list[Any] | None = None
        """The keys of its outputs, if it returns a dict."""
        self.stayed_narrow = False
        """Whether its latest run computed in an emulated precision to the end."""
        self._replaced: dict[Slot, Host] = {}
        self._samples: dict[Slot, Host] = {}

    def on(self, values: dict[Slot, Host]) -> Reference:
        """This reference on a part of its inputs. Samples stay those of the whole."""
        for slot in self.floats:
            self.sample(slot)
        part = copy.copy(self)
        part._replaced = values
        return part

    def values(self, slot: Slot) -> Host:
        return self._replaced[slot] if self._replaced else self.arguments.values(slot, self.draw)

    def sample(self, slot: Slot) -> Host:
        """Some of a float input's real numbers, in float64."""
        if slot not in self._samples:
            self._samples[slot] = widened(chunks.sample(self.values(slot))).view(np.float64)
        return self._samples[slot]

    def exact(self) -> list[Host]:
        """The expected outputs, from float64 copies of the inputs."""
        self._require_fitting_signature()
        results = self._run(lambda _, values: widened(values))
        for result in results:
            if not dtypes.is_numeric(result.dtype):
                raise UsageError(
                    f"the reference returned {result.reshape(-1)[:1].tolist()!r:.60}, not numbers; "
                    "return the expected array, or a tuple of them"
                )
        # A result may be memory that the kernel reaches too, through an object or a closure.
        return [r.copy() if r.nbytes <= _LARGEST_COPIED else r for r in results]

    def varied(self, variation: Variation, like: list[Host]) -> list[Host] | None:
        """The outputs for other inputs, or None if the reference does not accept those."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                results = self._run(variation)
        except MemoryError:
            raise
        except Exception:  # noqa: BLE001 - these are inputs that the test never promised
            return None
        return results if [r.shape for r in results] == [r.shape for r in like] else None

    def _run(self, variation: Variation) -> list[Host]:
        def argument(slot: Slot) -> Host:
            return variation(slot, self.values(slot))

        # Whether a non-finite result matters is judged later, with a better message.
        with np.errstate(all="ignore"):
            returned = self.arguments.call_on_inputs(self._fn, argument)
        outputs = split_outputs(returned)
        self.names = list(returned) if isinstance(returned, dict) else None
        self.stayed_narrow = any(map(emulation.is_narrow, outputs))
        return list(map(frameworks.to_host, outputs))

    def _require_fitting_signature(self) -> None:
        accepted = parameters(self._fn)
        if accepted is None or not any(not slot.is_input for slot in self.arguments.slots):
            return
        needed = [
            p.name for p in accepted if p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty
        ]
        given, keywords = self.arguments.call_on_inputs(lambda *a, **k: (a, k), lambda _: None)
        if missing := [name for name in needed[len(given) :] if name not in keywords]:
            raise UsageError(
                f"the reference wants {missing[-1]!r}, but it is not given arrays from "
                "tensors.empty or tensors.scratch; drop that parameter and return the result"
            )


def widened(values: Host) -> Host:
    return np.array(values, dtypes.wide(values.dtype), order="C")


def split_outputs(returned: Any) -> list[Any]:
    """One entry per output."""
    if isinstance(returned, dict):
        returned = tuple(returned.values())
    numbers = isinstance(returned, list) and all(isinstance(n, Number) for n in returned)
    if numbers or not isinstance(returned, list | tuple):
        return [returned]
    return [output for item in returned for output in split_outputs(item)]
