"""seqpool in PyTorch."""

from __future__ import annotations

from kernbench.kernels.pooling.reference import POWERS, divisor
from kernbench.kernels.support.arrays import Array, deliver
from kernbench.kernels.support.libraries import torch
from kernbench.kernels.support.offsets import Offsets


def seqpool(
    x: Array, *, pool_type: str = "sum", offsets: Offsets = None, into: Array = None
) -> Array:
    if offsets is None:
        if pool_type == "avg" and len(x):
            return torch.mean(x, 0, out=into)
        out = torch.sum(x, 0, out=into)
        return out if pool_type == "sum" else out.div_(divisor(len(x), pool_type))
    bounds = torch.as_tensor(offsets, dtype=torch.int64, device=x.device)
    # It keeps its sums in the dtype that it is given.
    wide = x.float() if x.itemsize == 2 else x
    out = torch.segment_reduce(wide, "sum", offsets=bounds, unsafe=True)
    if pool_type != "sum":
        out /= bounds.diff().clamp_min(1).to(out.dtype).pow(POWERS[pool_type])[:, None]
    return deliver(out if wide is x else out.to(x.dtype), into)
