"""Running a race on each of some captured calls."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from kernbench.arrays import dtypes, frameworks, modules
from kernbench.call.options import CallOptions
from kernbench.capture import snapshots
from kernbench.capture.calls import Calls, SavedCall
from kernbench.capture.stored_arrays import StoredArray
from kernbench.definitions.implementation import as_implementation, function_name
from kernbench.devices import registry
from kernbench.devices.base import Device
from kernbench.engine import core
from kernbench.engine.replay import implementations
from kernbench.engine.replay.outcome import Replay
from kernbench.engine.result import Result
from kernbench.errors import AccuracyError, UsageError, add_lines
from kernbench.results.replayed import Replayed
from kernbench.tensors.tracking import Role, Scope

Race = Callable[[Any, tuple[Any, ...], dict[str, Any], Replayed], Result]
"""Checks, and may time, a race with these arguments and options, for this part of a replay."""
_OF_ONE_CALL = ("kwargs", "outputs", "clobbers", "dout")


@dataclass(frozen=True)
class _LabelledCall:
    call: SavedCall
    label: str
    passes: dict[str | None, int]
    """The calls that each pass stands for."""


def run(
    kernel: Any, calls: Any, options: dict[str, Any], device: Device | None, race: Race
) -> Replay:
    """Replay `calls` on `device`, or else where their arrays are."""
    if not (isinstance(calls, Calls) and calls):
        raise UsageError("replay takes a kernel and then the kb.Calls of kb.capture or Calls.load")
    if given := [key for key in _OF_ONE_CALL if key in options]:
        raise UsageError(f"{given[0]}= cannot be given to a replay, where each call has its own")
    device = device or _home(calls)
    labelled = list(_labelled(calls, options))
    for entry in labelled:
        implementations.of(kernel, entry.call)
    is_same_hardware = calls.hardware is None or device.describe()["hardware"] in calls.hardware
    common = Replayed(
        name=options.get("name")
        or ", ".join(dict.fromkeys(function_name(c.target) for c in calls)),
        races=sum(len(entry.passes) for entry in labelled),
        count=0,
        run_seconds=calls.seconds if is_same_hardware and device is _home(calls, device) else None,
    )
    results = []
    for entry in labelled:
        found = {
            which: _one_pass(kernel, entry, which, options, device, race, common | {"count": count})
            for which, count in entry.passes.items()
        }
        results.append(found.get(None) or core.of_passes({str(k): v for k, v in found.items()}))
    return Replay(calls, results)


def _home(calls: Calls, wanted: Device | None = None) -> Device:
    """The device of the captured arrays, which is `wanted` if that is where they live."""
    location, _ = frameworks.home(snapshots.arrays([(c.target, c.args, c.kwargs) for c in calls]))
    return wanted if wanted and wanted.location == location else registry.shared().at(location)


def _labelled(calls: Calls, options: dict[str, Any]) -> Iterator[_LabelledCall]:
    seen, prefix = Counter[str](), f"{options['name']}: " if options.get("name") else ""
    for call in calls:
        seen[call.label] += 1
        label = prefix + call.label + f" #{seen[call.label]}" * (seen[call.label] > 1)
        yield _LabelledCall(call, label, _passes(call, options.get("passes")))


def _passes(call: SavedCall, asked: Any) -> dict[str | None, int]:
    """The calls that each pass stands for, by default in the passes that the run made."""
    if asked is None and not call.backward_count:
        return {None: call.count}
    names = CallOptions.parse({"passes": asked}).passes or ("forward", "full")
    full = min(call.backward_count, call.count) * ("full" in names) if len(names) > 1 else 0
    counts = {"forward": call.count - full, "full": full, "backward": call.backward_count - full}
    return {which: counts.get(which, 0) if len(names) > 1 else call.count for which in names}


def _one_pass(
    kernel: Any,
    entry: _LabelledCall,
    which: str | None,
    options: dict[str, Any],
    device: Device,
    race: Race,
    replayed: Replayed,
) -> Result:
    call, is_backward = entry.call, which in ("backward", "full")
    placer = _Placer(call, device, holds_constants=is_backward and bool(call.backward_count))
    args, kwargs, dout = snapshots.copied((call.args, call.kwargs, call.dout), placer.argument)
    # A kernel that spoils its module must not spoil the reference's.
    trusted, own = (placer.module() for _ in range(2))
    name, baseline = implementations.baseline(call.target, options.get("reference"))
    reference = options.get("reference", baseline)
    if reference is not None:
        reference = implementations.bound(as_implementation(reference), trusted)
    racers = {
        key: implementations.bound(each, own)
        for key, each in implementations.of(kernel, call).items()
    }
    racers = {name: implementations.bound(baseline, trusted), **racers}
    of_call = {"kwargs": kwargs, "name": entry.label, "passes": which, "reference": reference}
    of_call |= {"dout": dout} if is_backward and dout else {}
    try:
        with _autocast(call, device):
            result = race(racers, args, {"baseline": name} | options | of_call, replayed)
    except AccuracyError as error:
        add_lines(
            error, f"in the captured call {entry.label}, which the run made {call.count:,} time(s)"
        )
        raise
    return result.passes.get(str(which), result)


class _Placer:
    """Makes guarded copies of a call's arrays on a device, so that the call stays as it is."""

    def __init__(self, call: SavedCall, device: Device, *, holds_constants: bool) -> None:
        self._call, self._device, self._scope = call, device, Scope(0)
        self._home, _ = frameworks.home(snapshots.arrays((call.target, call.args, call.kwargs)))
        given = snapshots.arrays((call.args, call.kwargs)) if holds_constants else []
        # The run wanted no gradient of these, so a kernel need not give one.
        self._constants = {
            id(x) for x in given if _is_float(x) and not getattr(x, "requires_grad", False)
        }

    def argument(self, array: Any) -> Any:
        role = Role.CONSTANT if id(array) in self._constants else Role.INPUT
        stored = StoredArray.of(array, role, [frameworks.to_host(array)])
        if frameworks.owner(array).location(array) == self._home and stored.framework != "numpy":
            stored = replace(stored, device=self._device.kind)
        return stored.placed(self._scope, self._device)

    def module(self) -> Any:
        if not modules.is_module(self._call.target):
            return None
        return snapshots.copied(self._call.target, lambda x: snapshots.like(x, self.argument(x)))


def _is_float(array: Any) -> bool:
    return dtypes.is_inexact(frameworks.dtype_of(array))


def _autocast(call: SavedCall, device: Device) -> AbstractContextManager[Any]:
    if call.autocast is None:
        return nullcontext()
    torch = sys.modules["torch"]
    context: AbstractContextManager[Any] = torch.autocast(
        device.location.partition(":")[0], getattr(torch, call.autocast)
    )
    return context
