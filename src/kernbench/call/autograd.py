"""The backward and the full pass of a callable that PyTorch or JAX can differentiate.

Each takes the call's arguments, followed by the gradients of the outputs.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kernbench.arrays import frameworks, outputs, tree
from kernbench.definitions.implementation import Function


@dataclass(frozen=True)
class Backward:
    """A pass whose forward half, `rewind`, must run before each call and is not timed."""

    rewind: Callable[..., None]
    backward: Function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.backward(*args, **kwargs)


@dataclass(frozen=True)
class Wiring:
    variables: list[list[int]]
    """For each input that has a gradient, its places among the leaves of the arguments."""
    positions: list[int]
    """Of the outputs that are given gradients."""
    outline: outputs.Outline
    """That of the outputs which `positions` counts."""
    written: list[bool]
    """For each input that has a gradient, whether the kernel may overwrite it."""

    def own(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return args[: len(args) - len(self.positions)], kwargs

    def douts(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return args[len(args) - len(self.positions) :]

    def chosen(self, returned: Any) -> list[Any]:
        found = outputs.split_like(returned, self.outline)
        return [found[at] for at in self.positions]

    def inputs(self, own: Any) -> list[Any]:
        leaves = list(tree.leaves(own))
        return [leaves[places[0]] for places in self.variables]

    def replaced(self, own: Any, inputs: list[Any]) -> Any:
        new = {
            place: array
            for places, array in zip(self.variables, inputs, strict=True)
            for place in places
        }
        places = iter(range(sys.maxsize))
        return tree.rebuild(own, lambda leaf: new.get(next(places), leaf))


def writable(leaf: Any) -> Any:
    """A view of `leaf` that may be overwritten, which autograd forbids for a leaf itself."""
    return sys.modules["torch"].ops.aten._unsafe_view(leaf, leaf.shape)


def torch_pass(
    fn: Function,
    wiring: Wiring,
    parameters: list[Any],
    full: bool,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Function:
    """Make the pass with PyTorch. It returns the gradients, and adds nothing to any `.grad`."""
    torch, own, douts = sys.modules["torch"], wiring.own(args, kwargs), wiring.douts(args)
    inputs = [array.detach().requires_grad_() for array in wiring.inputs(own)]
    fixed, variables = wiring.replaced(own, inputs), [*inputs, *parameters]
    works_in_place = any(wiring.written)
    waiting: list[Any] = []

    def forward() -> Any:
        with torch.enable_grad():
            own_args, own_kwargs = aliased() if works_in_place else fixed
            return fn(*own_args, **own_kwargs)

    def aliased() -> Any:
        pairs = zip(inputs, wiring.written, strict=True)
        return wiring.replaced(own, [writable(leaf) if wanted else leaf for leaf, wanted in pairs])

    def gradients(results: list[Any]) -> Any:
        live = [at for at, result in enumerate(results) if result.requires_grad]
        return torch.autograd.grad(
            [results[at] for at in live], variables, [douts[at] for at in live], allow_unused=True
        )

    def both(*_: Any, **__: Any) -> Any:
        returned = forward()
        return returned, gradients(wiring.chosen(returned))

    def rewind(*_: Any, **__: Any) -> None:
        waiting.clear()
        waiting.append(wiring.chosen(forward()))

    return both if full else Backward(rewind, lambda *_, **__: gradients(waiting.pop()))


def jax_pass(
    fn: Function, wiring: Wiring, full: bool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Function:
    jax, first = sys.modules["jax"], wiring.own(args, kwargs)
    waiting: list[Any] = []
    outline: list[outputs.Outline] = []

    def arrays(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        return frameworks.arrays_in(wiring.own(args, kwargs))

    def forward(given: list[Any]) -> Any:
        remaining = iter(given)
        own = tree.rebuild(first, lambda leaf: next(remaining) if frameworks.of(leaf) else leaf)

        def of_inputs(*inputs: Any) -> Any:
            own_args, own_kwargs = wiring.replaced(own, list(inputs))
            returned = fn(*own_args, **own_kwargs)
            outline[:] = [outputs.outline(returned)]
            return tuple(wiring.chosen(returned)), outputs.split(returned) if full else None

        _, pullback, returned = jax.vjp(of_inputs, *wiring.inputs(own), has_aux=True)
        return returned, pullback

    @jax.jit  # type: ignore[untyped-decorator]
    def both(given: list[Any], douts: Any) -> Any:
        returned, pullback = forward(given)
        return returned, pullback(douts)

    halves = (
        jax.jit(lambda given: forward(given)[1]),
        jax.jit(lambda pullback, douts: pullback(douts)),
    )

    def rewind(*args: Any, **kwargs: Any) -> None:
        waiting[:] = [jax.block_until_ready(halves[0](arrays(args, kwargs)))]

    def full_pass(*args: Any, **kwargs: Any) -> Any:
        found, gradients = both(arrays(args, kwargs), wiring.douts(args))
        return outputs.filled(outline[0], found), gradients

    if full:
        return full_pass
    return Backward(rewind, lambda *args, **_: halves[1](waiting[0], wiring.douts(args)))
