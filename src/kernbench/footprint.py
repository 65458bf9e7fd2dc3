"""The device memory that an implementation needs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from kernbench.binding import Binding
from kernbench.tensors import frameworks


class Footprint:
    def __init__(self, binding: Binding) -> None:
        owners = {slot: frameworks.owner(array) for slot, array in binding.arrays.items()}
        # JAX allocates inside a block that it has reserved, where no counter sees.
        hidden = any(owner.name == "jax" for owner in owners.values())
        self._counters = [] if hidden else binding.device.memory_counters()
        self._arguments = sum(
            slot.nbytes
            for slot, owner in owners.items()
            if owner.location(binding.arrays[slot]) != "cpu"
        )

    @property
    def peak(self) -> int | None:
        """The arguments, plus the most that was held at once while counting."""
        if not self._counters:
            return None
        return self._arguments + sum(counter.peak for counter in self._counters)

    @contextmanager
    def counting(self, wanted: bool) -> Iterator[None]:
        with ExitStack() as stack:
            for counter in self._counters if wanted else ():
                stack.enter_context(counter.counting())
            yield
