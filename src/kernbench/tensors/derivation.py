"""Arrays that a function of the test's works out from other arrays, for `tensors.derive`."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernbench.arrays import compute, frameworks, tree


@dataclass(frozen=True, eq=False)
class Derivation:
    fn: Callable[..., Any]
    given: tuple[Any, ...]
    seed: int
    position: int

    @property
    def parents(self) -> list[Any]:
        return frameworks.arrays_in(self.given)

    def run(self, draw: int, current: Callable[[Any], Any] = lambda array: array) -> Any:
        """Call the function for a draw. `current` gives a parent as it is on that draw."""
        given = tree.rebuild(self.given, lambda a: current(a) if frameworks.of(a) else a)
        seed = np.random.SeedSequence([self.seed, self.position, draw]).generate_state(1)[0]
        with _seeded(int(seed)):
            # A scalar could not be written, and so would keep its first value.
            return tree.rebuild(self.fn(*given), compute.whole)


@dataclass(frozen=True)
class Derived:
    """One of a derivation's arrays."""

    derivation: Derivation
    index: int
    axes: tuple[int, ...]
    """The order in which its axes lie in memory."""


def memory_order(array: Any) -> tuple[int, ...]:
    """The order of an array's axes in memory, by which a copy stays transposed if it is."""
    axes, layout = range(len(array.shape)), frameworks.layout_of(array)
    if layout is None or not layout.is_dense:
        return tuple(axes)
    return tuple(sorted(axes, key=lambda axis: -layout.strides[axis]))


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, as `torch.randn` uses, and restore them afterwards."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            if torch.cuda.is_available():
                torch.cuda.init()
            for generator in (torch.default_generator, *torch.cuda.default_generators):
                stack.callback(generator.set_state, generator.get_state())
                generator.manual_seed(seed)
        yield
