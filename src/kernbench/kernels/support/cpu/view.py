"""A float32 array as compiled code sees it, read straight from NumPy's C structure.

Numba's dispatcher spends longer on finding the types of three arrays than NumPy spends on adding
1000 numbers. A view takes any object in a few nanoseconds, and one signature serves every rank.
What is not a dense float32 `ndarray` gets `ndim` and `size` -1, for the kernel to decline.
"""

from __future__ import annotations

import ctypes
from typing import Any, TypeAlias

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

View: TypeAlias = Any

_MEMBERS = [
    ("data", types.CPointer(types.float32)),
    ("shape", types.CPointer(types.intp)),
    ("ndim", types.intp),
    ("size", types.intp),
    ("writable", types.boolean),
]
_DENSE, _WRITABLE = 0x0001 | 0x0100, 0x0400  # NPY_ARRAY_C_CONTIGUOUS, _ALIGNED and _WRITEABLE
_SWAPPED = np.dtype(np.float32).newbyteorder().byteorder
_BYTE, _INT = ir.IntType(8), ir.IntType(32)
_OBJECT_HEAD = ir.ArrayType(_BYTE, object.__basicsize__)
_TYPE_OFFSET = object.__basicsize__ - ctypes.sizeof(ctypes.c_void_p)

# The leading fields of PyArray_Descr and PyArrayObject, which NumPy's ABI fixes.
_DTYPE_FIELDS = {
    "head": _OBJECT_HEAD,
    "typeobj": cgutils.voidptr_t,
    "kind": _BYTE,
    "type": _BYTE,
    "byteorder": _BYTE,
}
_ARRAY_FIELDS = {
    "head": _OBJECT_HEAD,
    "data": ir.FloatType().as_pointer(),
    "nd": _INT,
    "dimensions": cgutils.intp_t.as_pointer(),
    "strides": cgutils.voidptr_t,
    "base": cgutils.voidptr_t,
    "descr": cgutils.voidptr_t,
    "flags": _INT,
}

# A symbol, not a constant, so that cached code finds the type in the next process.
_NDARRAY_SYMBOL = "kernbench_ndarray_type"
binding.add_symbol(_NDARRAY_SYMBOL, id(np.ndarray))


class _ViewType(types.Type):  # type: ignore[misc]
    pass


VIEW = _ViewType("kernbench.View")
extending.register_model(_ViewType)(
    lambda manager, numba_type: extending.models.StructModel(manager, numba_type, _MEMBERS)
)
for _name, _ in _MEMBERS:
    extending.make_attribute_wrapper(_ViewType, _name, _name)


def _read(builder: Any, pointer: Any, fields: dict[str, Any], name: str) -> Any:
    structure = builder.bitcast(pointer, ir.LiteralStructType(fields.values()).as_pointer())
    return builder.load(cgutils.gep_inbounds(builder, structure, 0, list(fields).index(name)))


def _is_ndarray(builder: Any, value: Any) -> Any:
    module = builder.module
    ndarray = module.globals.get(_NDARRAY_SYMBOL)
    if ndarray is None:
        ndarray = ir.GlobalVariable(module, _BYTE, _NDARRAY_SYMBOL)
    slot = cgutils.pointer_add(builder, value, _TYPE_OFFSET, cgutils.voidptr_t.as_pointer())
    return builder.icmp_unsigned("==", builder.load(slot), ndarray)


def _has_flags(builder: Any, array: Any, flags: int) -> Any:
    present = builder.and_(_read(builder, array, _ARRAY_FIELDS, "flags"), _INT(flags))
    return builder.icmp_unsigned("==", present, _INT(flags))


def _is_dense_float32(builder: Any, array: Any) -> Any:
    dtype = _read(builder, array, _ARRAY_FIELDS, "descr")
    fits = _has_flags(builder, array, _DENSE)
    for name, relation, code in (("type", "==", "f"), ("byteorder", "!=", _SWAPPED)):
        found = _read(builder, dtype, _DTYPE_FIELDS, name)
        fits = builder.and_(fits, builder.icmp_unsigned(relation, found, _BYTE(ord(code))))
    return fits


def _unbox(numba_type: Any, value: Any, unboxer: Any) -> Any:
    builder = unboxer.builder
    view = cgutils.create_struct_proxy(numba_type)(unboxer.context, builder)
    view.ndim = view.size = cgutils.intp_t(-1)
    with (
        builder.if_then(_is_ndarray(builder, value)),
        builder.if_then(_is_dense_float32(builder, value)),
    ):
        view.data = _read(builder, value, _ARRAY_FIELDS, "data")
        view.shape = _read(builder, value, _ARRAY_FIELDS, "dimensions")
        view.ndim = builder.sext(_read(builder, value, _ARRAY_FIELDS, "nd"), cgutils.intp_t)
        view.writable = _has_flags(builder, value, _WRITABLE)
        view.size = cgutils.intp_t(1)
        with cgutils.for_range(builder, view.ndim) as axis:
            view.size = builder.mul(view.size, builder.load(builder.gep(view.shape, [axis.index])))
    return extending.NativeValue(view._getvalue())


extending.unbox(_ViewType)(_unbox)
