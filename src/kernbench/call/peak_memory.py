"""The device memory that an implementation needs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from kernbench.arrays import frameworks
from kernbench.call.binding import Binding


class PeakMemory:
    """The arguments, plus the most that preparing held, plus the most that calls add to it.

    What preparing has freed may still be in use: a graph's temporaries look just like that.
    """

    def __init__(self, binding: Binding) -> None:
        owners = {slot: frameworks.owner(array) for slot, array in binding.arrays.items()}
        # JAX allocates inside a block that it has reserved, where no counter sees.
        hidden = any(owner.name == "jax" for owner in owners.values())
        self._counters = [] if hidden else binding.device.memory_counters()
        self._bytes = sum(
            slot.nbytes
            for slot, owner in owners.items()
            if owner.location(binding.arrays[slot]) != "cpu"
        )
        self._prepared = 0
        self._is_counting = False

    @property
    def peak(self) -> int | None:
        return self._bytes if self._counters else None

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Count allocations. `preparing` and `calling` are entered within this."""
        with ExitStack() as stack:
            for counter in self._counters:
                stack.enter_context(counter.counting())
            stack.callback(setattr, self, "_is_counting", False)
            self._is_counting = True
            yield

    @contextmanager
    def preparing(self) -> Iterator[None]:
        before = self._restart()
        yield
        self._bytes += self._peak() - before
        self._prepared = self._restart()

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Add a call's peak, with what earlier calls have kept but not what they have freed."""
        self._restart()
        yield
        self._bytes += max(0, self._peak() - self._prepared)

    @contextmanager
    def excluding(self) -> Iterator[None]:
        """Around kernbench's own work, which keeps copies and references on the device."""
        before = self._restart() if self._is_counting else 0
        yield
        self._prepared += self._restart() - before if self._is_counting else 0

    def _restart(self) -> int:
        return sum(counter.restart() for counter in self._counters)

    def _peak(self) -> int:
        return sum(counter.peak() for counter in self._counters)
