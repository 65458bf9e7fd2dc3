"""Running in float32 those of PyTorch's CPU operations that keep partial sums in half precision."""

from __future__ import annotations

from typing import Any

import torch

from kernbench.accuracy.references.torch_modes import EagerMode

_HALVES = (torch.float16, torch.bfloat16)
# Convolutions do so where oneDNN lacks the type, as it lacks bfloat16 without AVX-512.
_NARROW_SUMS = {
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "convolution",
    "convolution_backward",
    "native_layer_norm_backward",
}


class Widening(EagerMode):
    has_widened = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        dtype = getattr(args[0], "dtype", None) if args else None
        if kwargs or dtype not in _HALVES or func.overloadpacket.__name__ not in _NARROW_SUMS:
            return func(*args, **(kwargs or {}))
        self.has_widened = True
        results = func(*(a.float() if getattr(a, "dtype", None) == dtype else a for a in args))
        if isinstance(results, torch.Tensor):
            return results.to(dtype)
        return tuple(None if result is None else result.to(dtype) for result in results)
