"""An implementation joined to the arguments of one call."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np

from kernbench.arrays import frameworks, outputs, tree
from kernbench.arrays.frameworks.base import Framework, MutableFramework
from kernbench.call.autograd import Backward
from kernbench.call.state import KeptState
from kernbench.definitions.implementation import Implementation
from kernbench.devices.base import Device
from kernbench.errors import UsageError
from kernbench.support import advice, tracebacks
from kernbench.tensors import markers
from kernbench.tensors.arguments import Arguments
from kernbench.tensors.slots import Slot
from kernbench.tensors.variations import Draw
from kernbench.workers import crash_context

_OBJECT_DEPTH = 2


class Binding:
    """Holds the arrays that the implementation really receives, in its own framework."""

    first_of_several: Any = None
    """The first request's outputs, where a call serves more than one."""
    raised: Exception | None = None
    """The latest error of the implementation's own, as opposed to the reference's or ours."""

    _contexts: tuple[Callable[[], AbstractContextManager[object]], ...] = ()

    def __init__(
        self,
        name: str,
        implementation: Implementation,
        arguments: Arguments,
        device: Device,
        array_of: Callable[[Slot], Any] = lambda slot: slot.array,
        *,
        without_autograd: bool = False,
        reference: object = None,
    ) -> None:
        self.name = name
        self.implementation = implementation
        self.arguments = arguments
        self.device = device
        self._options: dict[str, Any] = {
            "without_autograd": without_autograd,
            "reference": reference,
        }
        self._without_autograd = without_autograd
        self.state = KeptState(
            implementation.fn, reference, arguments.named(arguments.args, arguments.kwargs)
        )
        self.arrays = {slot: self._convert(slot, array_of(slot)) for slot in arguments.slots}
        self._copies = [slot for slot in arguments.slots if self._is_copy(slot)]
        self.draw: Draw = 0
        self._loaded = False
        self._fn: Callable[..., Any] | None = None
        self._rewind: Callable[..., None] | None = None
        self._fill_in_arrays()

    @property
    def fn(self) -> Callable[..., Any]:
        """The prepared callable, which returns only when a lazy framework has its result."""
        assert self._fn is not None
        return self._fn

    @property
    def is_prepared(self) -> bool:
        return self._fn is not None

    @property
    def is_lazy(self) -> bool:
        """Whether its calls have returned JAX arrays."""
        return isinstance(self._fn, _Waiting)

    def moved(self, array_of: Callable[[Slot], Any]) -> Binding:
        """The same implementation on other arrays."""
        same = self.name, self.implementation, self.arguments, self.device
        return Binding(*same, array_of, **self._options)

    def prepare(self) -> None:
        if self._fn is None:
            with self.running():
                self._fn = self._prepared()
            self._rewind = self._fn.rewind if isinstance(self._fn, Backward) else None
            # Preparation may have run the kernel, on inputs that it writes.
            self.state.restore_objects()
            self.load(self.draw)

    @property
    def needs_rewind(self) -> bool:
        return self._rewind is not None

    def rewind(self) -> None:
        """Before a backward pass: run the forward pass that it uses up."""
        if self._rewind is not None:
            with self._calling():
                self._rewind(*self.args, **self.kwargs)
                self.device.synchronize()

    def call(self) -> Any:
        with self._calling():
            returned = self.fn(*self.args, **self.kwargs)
            if not self.is_lazy and "jax" in sys.modules and _lazy_arrays(returned):
                self._fn = _Waiting(self.fn)
                _wait_for(returned)
            self.device.synchronize()
        return returned

    @contextmanager
    def inside(self, context: Callable[[], AbstractContextManager[object]]) -> Iterator[None]:
        """Until this ends, each checked call is made in such a context too."""
        outer = self._contexts
        self._contexts = (*outer, context)
        try:
            yield
        finally:
            self._contexts = outer

    @contextmanager
    def _calling(self) -> Iterator[None]:
        with self.running(), ExitStack() as stack:
            for context in self._contexts:
                stack.enter_context(context())
            yield

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around the user's code: what is raised inside is this implementation's failure."""
        crash_context.note_running(f"the implementation {self.name!r}")
        try:
            with (
                sys.modules["torch"].no_grad() if self._without_autograd else nullcontext(),
                self.implementation.context(),
            ):
                yield
        except Exception as error:
            self.raised = error
            tracebacks.mark_as_users(error)
            crash_context.attach_to(error)
            if (note := self._describe(error)) not in getattr(error, "__notes__", ()):
                error.add_note(note)
            raise
        finally:
            crash_context.note_running("")

    def _describe(self, error: Exception) -> str:
        given = sorted({frameworks.owner(array).name for array in self.arrays.values()})
        note = f"raised by the implementation {self.name!r}"
        if given and isinstance(error, TypeError | AttributeError):
            note += (
                f", which got {' and '.join(given)} arrays; for another kind, "
                'wrap it as kb.Implementation(fn, framework="torch")'
            )
        return note

    def load(self, draw: Draw) -> None:
        """Give the inputs that draw's values."""
        self.arguments.load(draw)
        if torch := sys.modules.get("torch"):
            # Autocast would go on using its casts of the earlier values, and their history.
            torch.clear_autocast_cache()
        replaced = False
        for slot in self._copies:
            if slot.in_place or (
                slot in self.arguments.redrawn and (draw != self.draw or not self._loaded)
            ):
                array, values = self.arrays[slot], self.arguments.values(slot)
                framework = frameworks.owner(array)
                if isinstance(framework, MutableFramework):
                    frameworks.copy_into(array, values)
                else:
                    self.arrays[slot] = frameworks.convert(
                        values, framework, framework.location(array)
                    )
                    replaced = True
        self.draw, self._loaded = draw, True
        if replaced:
            self._fill_in_arrays()
        self.device.synchronize()

    def poison_outputs(self, turn: int) -> None:
        for slot in self.arguments.outputs:
            if not slot.is_input:
                self.writer(slot).write(self.arrays[slot], markers.poison(slot.dtype, turn))
        self.device.synchronize()

    def outputs(self, returned: Any) -> Any:
        """The result of a call: what it returned, and then the arguments that it was to write."""
        written = [self.arrays[slot] for slot in self.arguments.outputs]
        if not written:
            return returned
        # Not inside an object, which may be the handle of a launch.
        found = [] if tree.is_object(returned) else outputs.split(returned)
        own = list(filter(self._is_own_result, found))
        with_counts = [
            o for o in found if self._is_own_result(o) or isinstance(o, int | np.integer)
        ]
        if len(with_counts) + len(written) == self.arguments.result_count:
            own = with_counts
        if own and all(any(each is array for each in found) for array in written):
            return returned
        return written[0] if len(own + written) == 1 else (*own, *written)

    def detached(self, result: Any) -> Any:
        """`result`, safe from the next implementation that writes the same buffers."""
        if not (self.arguments.outputs or self.arguments.in_place):
            return result
        return tree.copied(result, lambda o: frameworks.clone(o) if frameworks.of(o) else o)

    def writer(self, slot: Slot) -> MutableFramework:
        return frameworks.mutable_owner(self.arrays[slot])

    def _fill_in_arrays(self) -> None:
        self.args, self.kwargs = self.arguments.with_arrays(self.arrays.__getitem__)
        self.state.watch(self.arguments.named(self.args, self.kwargs))

    def _is_own_result(self, returned: Any) -> bool:
        """An array or a float beside the written arguments. An integer may be a status code."""
        if not frameworks.of(returned):
            return isinstance(returned, float | complex | np.inexact)
        layout, given = frameworks.layout_of(returned), self.arrays.values()
        others = filter(None, map(frameworks.layout_of, given))
        is_given = any(returned is array for array in given)
        return not (is_given or (layout and any(map(layout.may_overlap, others))))

    def _prepared(self) -> Callable[..., Any]:
        return self.implementation.prepared(*self.args, **self.kwargs)

    def _convert(self, slot: Slot, array: Any) -> Any:
        name = self.implementation.framework
        if name is None:
            return array
        target: Framework = frameworks.named(name)
        if not target.reaches(self.device.kind):
            raise UsageError(
                f"{self.name!r} needs {name}, which cannot use {self.device.name} here; "
                + advice.current().device("cuda" if name == "cupy" else "cpu")
            )
        if slot.written and not isinstance(target, MutableFramework):
            raise UsageError(
                f"{self.name!r} would have to write {slot.label}, but {name} arrays are "
                "immutable; time it in a call whose result is returned"
            )
        return frameworks.convert(array, target, self.device.location)

    def _is_copy(self, slot: Slot) -> bool:
        """Whether loading a draw into the caller's own array leaves this one behind."""
        mine, theirs = frameworks.layout_of(self.arrays[slot]), slot.layout
        if mine is None or theirs is None:
            return True
        return mine.start != theirs.start


def _lazy_arrays(returned: Any, depth: int = _OBJECT_DEPTH) -> list[Any]:
    """The JAX arrays in a result, and in its objects' attributes down to `depth`."""
    found = []
    for leaf in tree.leaves(returned):
        if framework := frameworks.of(leaf):
            found += [leaf] * (framework.name == "jax")
        elif depth and not callable(leaf):
            found += _lazy_arrays(getattr(leaf, "__dict__", ()), depth - 1)
    return found


def _wait_for(returned: Any) -> Any:
    if frameworks.of(returned):
        return returned.block_until_ready()
    for array in _lazy_arrays(returned):
        array.block_until_ready()
    return returned


class _Waiting:
    """Calls a function and waits for its JAX arrays, whose work may not even be queued yet."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self._fn = fn

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _wait_for(self._fn(*args, **kwargs))
