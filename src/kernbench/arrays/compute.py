"""Computing on arrays where they are: in NumPy on the host, and in CuPy or PyTorch on a GPU.

Code that is given such an array keeps to the functions that the three have in common.
"""

from __future__ import annotations

import math
import sys
import weakref
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np

from kernbench.arrays import dtypes, frameworks, packed
from kernbench.arrays.dtypes import DType, Host
from kernbench.arrays.frameworks.base import MutableFramework
from kernbench.support.limits import usable_threads

Array = Any
"""An array that `computable` has returned."""
T = TypeVar("T")

# Elements at a time. On the host the temporaries stay in cache; on a GPU they outlast a launch.
_HOST_PIECE, _DEVICE_PIECE = 1 << 16, 1 << 24
_FEWEST_PIECES_FOR_THREADS = 16
# More would only queue for Python's lock.
_MOST_THREADS = 8
# Odd, so that a change to every element's top bit cannot cancel, and prime, to match no shape.
_FINGERPRINT_WIDTH = 4093


def computable(value: Any) -> Array:
    """`value` as an array of NumPy, CuPy or PyTorch, over the same memory where that can be."""
    if type(value) is np.ndarray:
        return value
    framework = frameworks.of(value)
    if framework is None or not framework.location(value).startswith("cuda"):
        return frameworks.to_host(value)
    if framework.name == "jax":
        return _from_jax(value)
    if framework.name == "torch":
        return packed.as_bytes(value.detach()).resolve_conj().resolve_neg()
    return value


def namespace(array: Array) -> Any:
    return np if isinstance(array, np.ndarray | np.generic) else sys.modules[_owner_name(array)]


def size(array: Any) -> int:
    return math.prod(array.shape)


def whole(array: Array) -> Array:
    """Turn a NumPy scalar, which cannot be viewed or written, into an array without axes."""
    return np.asarray(array) if isinstance(array, np.generic) else array


def is_complex(array: Array) -> bool:
    return "complex" in str(array.dtype)


def as_float64(array: Array) -> Array:
    return array.double() if hasattr(array, "double") else whole(array).astype(np.float64)


def as_float32(value: Any) -> Array:
    """A copy of a narrower array of any framework."""
    array = computable(value)
    if hasattr(array, "float"):
        return array.float()
    return (widened(array) if dtypes.is_float8(array.dtype) else array).astype(np.float32)


def spaced(array: Array, count: int) -> Array:
    """About `count` elements from all over the array, or all of them if it has no more."""
    length = size(array)
    step = max(1, length // count)
    # A step that shared a factor with the shape would see only some of the columns.
    while math.gcd(step, length) > 1 < length:
        step += 1
    return array.reshape(-1)[::step]


def beside(value: Any, other: Array) -> Array:
    """`value` in the framework of `other`, and on its device."""
    framework = frameworks.of(other)
    if framework is None or framework.name == "numpy":
        return frameworks.to_host(value)
    return frameworks.convert(computable(value), framework, framework.location(other))


def widened(array: Array) -> Array:
    """A row-major copy: in float64 or complex128, unless it holds integers."""
    xp, dtype = namespace(array), frameworks.dtype_of(array)
    wide = dtypes.wide(dtype)
    if xp.__name__ == "torch":
        kind = getattr(xp, wide.name)
        return array.to(kind, memory_format=xp.contiguous_format, copy=True)
    if xp is not np and dtypes.is_float8(dtype):
        return xp.asarray(_float8_values(dtype))[array.view(np.uint8)]
    if xp is not np or array.size <= _HOST_PIECE or not array.flags.c_contiguous:
        return xp.array(array, wide, order="C")
    copy, flat = np.empty(array.shape, wide), array.reshape(-1)
    in_pieces(lambda span: np.copyto(copy.reshape(-1)[span], flat[span], "unsafe"), flat)
    return copy


def spans(array: Array) -> list[slice]:
    """Pieces of the first axis."""
    length, step = array.shape[0], max(1, _piece(array) // max(1, math.prod(array.shape[1:])))
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def _piece(array: Array) -> int:
    return _HOST_PIECE if isinstance(array, np.ndarray) else _DEVICE_PIECE


def in_pieces(work: Callable[[slice], T], array: Array) -> Sequence[T]:
    """`work` on each of the array's spans; for a large host array, on several threads."""

    def quietly(span: slice) -> T:
        with np.errstate(all="ignore"):
            return work(span)

    pieces = spans(array)
    if len(pieces) < _FEWEST_PIECES_FOR_THREADS or not isinstance(array, np.ndarray):
        return list(map(quietly, pieces))
    with ThreadPoolExecutor(min(_MOST_THREADS, usable_threads())) as pool:
        return list(pool.map(quietly, pieces))


def mapped(work: Callable[[Array], Array], array: Array) -> Array:
    """An elementwise `work` that keeps the dtype. A large array is done in pieces."""
    if size(array) <= 4 * _piece(array):
        return work(array)
    result = target = namespace(array).empty_like(array)
    if isinstance(array, np.ndarray) and (array.flags.c_contiguous or array.flags.f_contiguous):
        array, target = array.ravel("K"), result.ravel("K")
    in_pieces(lambda span: target.__setitem__(span, work(array[span])), array)
    return result


def take(value: Any, axis: int, at: Host | slice) -> Array:
    """Those places along an axis. As words, since not every framework can index every dtype."""
    array = computable(value)
    dtype, key = frameworks.dtype_of(array), at if isinstance(at, slice) else beside(at, array)
    if not dtypes.is_extension(dtype):
        return array[(*[slice(None)] * axis, key)]
    framework = frameworks.mutable_owner(array)
    return framework.view(take(framework.view(array, dtypes.word(dtype)), axis, at), dtype)


def permuted(array: Any, axes: tuple[int, ...]) -> Any:
    """A view of an array of any framework, with its axes in that order."""
    if axes == tuple(sorted(axes)):
        return array
    return array.permute(axes) if _owner_name(array) == "torch" else array.transpose(axes)


def fingerprint(value: Any) -> object:
    """Equal for arrays of the same shape, dtype and bits, in whichever framework."""
    array = computable(value)
    dtype, raw = frameworks.dtype_of(array), _bytes(array)
    body = len(raw) - len(raw) % (8 * _FINGERPRINT_WIDTH)
    parts = [raw[body:]]
    if body:
        grid = raw[:body].view(namespace(raw).int64).reshape(-1, _FINGERPRINT_WIDTH)
        parts += [grid.sum(0), grid.sum(1)]
    return tuple(array.shape), dtype, *(zlib.crc32(frameworks.to_host(p).data) for p in parts)


def _bytes(array: Array) -> Array:
    xp, dtype = namespace(array), frameworks.dtype_of(array)
    if xp is np:
        return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    framework = frameworks.mutable_owner(array)
    words = framework.view(array, dtypes.word(dtype)) if dtype.itemsize <= 8 else array
    flat = words.ravel()
    if frameworks.address(flat) % 8 or not framework.layout(flat).is_dense or size(flat) < 2:
        flat = xp.concatenate([flat, flat[:0]])
    return flat.view(xp.uint8)


def _owner_name(array: Array) -> str:
    return frameworks.owner(array).name


def _from_jax(array: Any) -> Array:
    if array.is_deleted() or not frameworks.serves("cupy", "cuda"):
        return frameworks.to_host(array)
    cupy, dtype = frameworks.named("cupy"), array.dtype
    assert isinstance(cupy, MutableFramework)
    shared = cupy.share(array.view(dtypes.word(dtype)) if dtypes.is_extension(dtype) else array)
    # JAX would use the memory again on its own stream, while CuPy's kernels still read it.
    weakref.finalize(shared, shared.device.synchronize).atexit = False
    return cupy.view(shared, dtype)


@cache
def _float8_values(dtype: DType) -> Host:
    return np.arange(256, dtype=np.uint8).view(dtype).astype(np.float64)
