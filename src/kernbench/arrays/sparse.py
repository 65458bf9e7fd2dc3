"""The sparse arrays of PyTorch, SciPy and CuPy, as the dense arrays that they are made of."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

import numpy as np

_BY_ROW, _BY_COLUMN = ("crow_indices", "col_indices"), ("ccol_indices", "row_indices")
_TORCH_PARTS = {
    "torch.sparse_coo": ("_indices", "_values"),
    **dict.fromkeys(("torch.sparse_csr", "torch.sparse_bsr"), (*_BY_ROW, "values")),
    **dict.fromkeys(("torch.sparse_csc", "torch.sparse_bsc"), (*_BY_COLUMN, "values")),
}
_SCIPY_PARTS = {
    "coo": ("data", "row", "col"),
    "dia": ("data", "offsets"),
    **dict.fromkeys(("csr", "csc", "bsr"), ("data", "indices", "indptr")),
}


def is_sparse(value: Any) -> bool:
    if _is_torch(value):
        return str(value.layout) in _TORCH_PARTS
    libraries = (sys.modules.get(name) for name in ("scipy.sparse", "cupyx.scipy.sparse"))
    return any(library and library.issparse(value) for library in libraries)


def parts(array: Any) -> dict[str, Any]:
    """A sparse array's dense parts by name, or none if its format keeps Python lists or dicts."""
    if _is_torch(array):
        return {name: getattr(array, name)() for name in _TORCH_PARTS[str(array.layout)]}
    return {name: getattr(array, name) for name in _SCIPY_PARTS.get(array.format, ())}


def with_parts(array: Any, new: dict[str, Any]) -> Any:
    if _is_torch(array):
        return _torch_with_parts(array, list(new.values()))
    data, *indices = new.values()
    kind = type(array)
    if isinstance(data, np.ndarray):
        kind = getattr(import_module("scipy.sparse"), kind.__name__)
    given = (data, tuple(indices)) if array.format == "coo" else (data, *indices)
    return kind(given, shape=array.shape)


def dense(array: Any) -> Any:
    return array.to_dense() if _is_torch(array) else array.toarray()


def _is_torch(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _torch_with_parts(array: Any, new: list[Any]) -> Any:
    torch = sys.modules["torch"]
    if not all(map(_is_torch, new)):
        raise TypeError("a sparse PyTorch tensor has no NumPy form; pass its dense parts")
    if array.layout != torch.sparse_coo:
        return torch.sparse_compressed_tensor(
            *new, array.shape, layout=array.layout, check_invariants=False
        )
    return torch.sparse_coo_tensor(
        *new, array.shape, is_coalesced=array.is_coalesced(), check_invariants=False
    )
