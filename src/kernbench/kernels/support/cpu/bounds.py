"""The tests by which a kernel declines arguments, where Python would take too long over them."""

from __future__ import annotations

from kernbench.kernels.support.cpu.compiler import inline
from kernbench.kernels.support.cpu.lanes import address
from kernbench.kernels.support.cpu.view import View


@inline
def is_vector(view: View, size: int) -> bool:
    return bool(view.ndim == 1 and view.size == size)


@inline
def can_write(out: View, source: View) -> bool:
    """Whether `out` can be written without changing `source`."""
    gap = address(out.data) - address(source.data)
    return bool(out.writable and (gap >= 4 * source.size or -gap >= 4 * out.size))


@inline
def can_map(source: View, out: View) -> bool:
    """Whether `out` has the shape of `source`, and is the same memory or apart from it."""
    if not out.writable or out.ndim != source.ndim:
        return False
    differences = 0
    for axis in range(out.ndim):
        differences |= out.shape[axis] ^ source.shape[axis]
    return differences == 0 and (
        address(out.data) == address(source.data) or can_write(out, source)
    )
