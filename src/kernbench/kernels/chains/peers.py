"""The chains operation by operation on NumPy or CuPy arrays, as the references are written."""

from __future__ import annotations

from typing import Any

from kernbench.kernels.chains import reference
from kernbench.kernels.support.arrays import deliver
from kernbench.kernels.support.guard import Function


def _delivering(chain: Function) -> Function:
    def operation_by_operation(*args: Any, into: Any = None, **kwargs: Any) -> Any:
        return deliver(chain(*args, **kwargs), into)

    return operation_by_operation


scale_chain = _delivering(reference.scale_chain)
matmul_chain = _delivering(reference.matmul_chain)
mlp = _delivering(reference.mlp)
