"""The shortcuts that PyTorch takes by default: TF32, and narrow partial sums.

They are no mistake of a kernel that calls its operations, and no excuse for one that does not.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from kernbench.arrays import dtypes
from kernbench.arrays import precision as precisions
from kernbench.arrays.precision import Precision
from kernbench.call.call import Call


def precision_of(call: Call) -> Precision | None:
    """What the shortcuts would hold this call to. None if they cannot apply to it."""
    options = call.options
    if options.precision or options.has_tolerance or options.reference is None:
        return None
    if call.device.framework == "cupy":
        narrowest_first = ["bfloat16", "float16", "float32"]
    elif call.device.location == "cpu":
        narrowest_first = ["bfloat16", "float16"]
    else:
        return None
    used = {slot.dtype.name for slot in call.arguments.floats if not dtypes.is_float8(slot.dtype)}
    for name in narrowest_first if "torch" in sys.modules else ():
        if name in used:
            return precisions.intended("tf32" if name == "float32" else name)
    return None


def warning(precision: Precision, call: Call) -> str:
    if call.device.location == "cpu":
        return (
            f"PyTorch adds up in {precision.name} here, and it is only as accurate as that allows"
        )
    taken = (
        "cuDNN use TF32 and fast algorithms"
        if precision.name == "tf32"
        else f"cuBLAS add up in {precision.name}"
    )
    return f"PyTorch lets {taken}, and it is only as accurate as that allows"


@contextmanager
def avoided(call: Call) -> Iterator[Callable[[], bool]]:
    """Gives a function that says afterwards whether there may have been any to avoid."""
    if call.device.location == "cpu":
        from kernbench.accuracy.references.torch_modes import uncompiled
        from kernbench.accuracy.references.torch_widening import Widening

        with uncompiled(), Widening() as mode:
            yield lambda: mode.has_widened
    else:
        with turned_off():
            yield lambda: True


@contextmanager
def turned_off() -> Iterator[None]:
    backends = sys.modules["torch"].backends
    flags = [
        # Even without TF32 it may convolve by Winograd's method or by FFT, which round more.
        (backends.cudnn, "enabled"),
        (backends.cuda.matmul, "allow_bf16_reduced_precision_reduction"),
        (backends.cuda.matmul, "allow_fp16_reduced_precision_reduction"),
    ]
    with ExitStack() as stack:
        for backend, flag in flags:
            if getattr(backend, flag):
                setattr(backend, flag, False)
                stack.callback(setattr, backend, flag, True)
        yield
