"""Assembling a built-in kernel from the functions of its name in a family's modules."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import Any

from kernbench import Implementation, Kernel
from kernbench.kernels.support import arrays, halves, offsets
from kernbench.kernels.support.checks import ShapeRule, check_call
from kernbench.kernels.support.libraries import has_numba

# A user's implementation has priority 0 unless it says otherwise: raced, but not dispatched to.
TUNED, ARRAY_LIBRARY, YARDSTICK = 2, 1, -1


class BuiltinKernel(Kernel):
    """Refuses arguments that do not fit in the same words, whichever code would have run."""

    def __init__(
        self,
        name: str,
        reference: Callable[..., Any],
        shapes: ShapeRule,
        flops: Callable[..., float] | None,
        prefers_torch: Callable[..., bool] | None = None,
    ) -> None:
        super().__init__(name, reference, flops=flops)
        self._shapes, self._prefers_torch = shapes, prefers_torch

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        results, into = super().__call__(*args, **kwargs), kwargs.get("into")
        return results if into is None else into  # Not another framework's view of it.

    def _accepting(
        self, kind: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Iterator[Implementation]:
        self._check(*args, **kwargs)
        accepting, prefers = super()._accepting(kind, args, kwargs), self._prefers_torch
        for implementation in accepting:
            if implementation.name == "numpy" and prefers is not None and prefers(*args, **kwargs):
                rest = [implementation, *accepting]
                yield from sorted(rest, key=lambda each: each.name != "torch")
            else:
                yield implementation

    def _check(self, /, *args: Any, into: Any = None, **kwargs: Any) -> None:
        if not (args or kwargs):
            return
        if kwargs.get("offsets") is not None:
            kwargs["offsets"] = offsets.on_host(kwargs["offsets"])
        check_call(self._shapes, args, kwargs, into)


def assemble(
    family: str,
    name: str,
    *,
    flops: Callable[..., float] | None = None,
    dtypes: Sequence[str] = arrays.FLOAT32,
    cpu_when: Callable[..., bool] | None = None,
    cuda_when: Callable[..., bool] | None = None,
    prefers_torch: Callable[..., bool] | None = halves.are_large,
    sums: bool = False,
) -> Kernel:
    """The kernel `name` of the package `family`.

    Tuned code is offered for dense arrays of `dtypes` that its `when` also accepts. Where NumPy
    would run, PyTorch does if `prefers_torch`. A kernel that `sums` has NumPy do so in float32.
    """

    def part(module: str) -> Any:
        return getattr(import_module(f"{family}.{module}"), name)

    def dense_and(when: Callable[..., bool] | None) -> Callable[..., bool]:
        def accepts(*args: Any, into: Any = None, **kwargs: Any) -> bool:
            given = [*arrays.operands(args, kwargs), *arrays.buffers(into)]
            if not given:  # Asked about no call in particular.
                return not args
            return arrays.are_dense(given, dtypes) and (when is None or when(*args, **kwargs))

        return accepts

    kernel = BuiltinKernel(name, part("reference"), part("shapes"), flops, prefers_torch)
    add = kernel.implementation
    if has_numba():
        when = dense_and(cpu_when)
        add("numba", device="cpu", framework="numpy", when=when, priority=TUNED)(part("cpu"))
    if hasattr(import_module(f"{family}.cuda"), name):
        when = dense_and(cuda_when)
        add("cuda", device="cuda", framework="cupy", when=when, priority=TUNED)(part("cuda"))
    # CuPy takes over NumPy's functions for its arrays, so one body serves both.
    on_numpy = halves.widening(part("peers")) if sums else part("peers")
    add("numpy", device="cpu", framework="numpy", priority=ARRAY_LIBRARY)(on_numpy)
    add("cupy", device="cuda", framework="cupy", priority=ARRAY_LIBRARY)(part("peers"))
    add("torch", framework="torch", priority=YARDSTICK)(part("torch_peers"))
    return kernel
