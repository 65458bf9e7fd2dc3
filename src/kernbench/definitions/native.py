"""`kb.native`: a Numba or C function, to be timed without Python's cost per call."""

from __future__ import annotations

import ctypes
import inspect
import re
import sys
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from kernbench.arrays import frameworks
from kernbench.definitions.implementation import Implementation, function_name
from kernbench.errors import UsageError, unknown

_SCALARS: dict[str, Any] = {
    **{f"{u}int{n}": getattr(ctypes, f"c_{u}int{n}") for u in ("", "u") for n in (8, 16, 32, 64)},
    **dict.fromkeys(("float", "float32", "f4"), ctypes.c_float),
    **dict.fromkeys(("double", "float64", "f8"), ctypes.c_double),
    **dict.fromkeys(("int", "intc"), ctypes.c_int),
    **dict.fromkeys(("unsigned", "unsigned int"), ctypes.c_uint),
    **dict.fromkeys(("ssize", "ptrdiff", "intp"), ctypes.c_ssize_t),
    **dict.fromkeys(("size", "uintp"), ctypes.c_size_t),
    "long": ctypes.c_long,
    "unsigned long": ctypes.c_ulong,
    "long long": ctypes.c_longlong,
    "unsigned long long": ctypes.c_ulonglong,
    "unsigned short": ctypes.c_ushort,
    "unsigned char": ctypes.c_ubyte,
    "bool": ctypes.c_bool,
}
_ENDS_OF_TYPES = ("char", "short", "int", "long", "float", "double", "complex", "_Complex")
_DECLARATION = re.compile(r"\s*([\w\s]+?)\s*\((.*)\)\s*;?\s*", re.DOTALL)
_EXAMPLE = "signature='void(float*, float*, int64)'"


class Native(Implementation):
    """An implementation that the CPU timer calls from a compiled loop."""

    @property
    def function(self) -> NumbaFunction | CFunction:
        function = self.fn.func if isinstance(self.fn, partial) else self.fn
        assert isinstance(function, NumbaFunction | CFunction)
        return function

    def positional(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """Check a call's arguments, and give them as the compiled code takes them."""
        return self.function.positional(args, self.configuration | kwargs)


class NumbaFunction:
    def __init__(self, dispatcher: Any) -> None:
        self.compiled = dispatcher
        self.__signature__ = inspect.signature(dispatcher.py_func)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.compiled(*self.positional(args, kwargs))

    def positional(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        bound = self.__signature__.bind(*args, **kwargs)
        bound.apply_defaults()
        return (*bound.args, *bound.kwargs.values())


class CFunction:
    """A C function that takes arrays for its pointers, which are all held as `c_void_p`."""

    def __init__(self, source: Any, address: int, restype: Any, argtypes: list[Any]) -> None:
        self._source = source  # keeps the code at that address alive
        self.address, self.restype, self.argtypes = address, restype, argtypes
        self.compiled = ctypes.CFUNCTYPE(restype, *argtypes)(address)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.compiled(*self.positional(args, kwargs))

    def positional(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        if kwargs or len(args) != len(self.argtypes):
            raise UsageError(
                f"the C function takes {len(self.argtypes)} positional arguments, but got "
                f"{len(args)} and {len(kwargs)} keywords; pass one for each in its signature"
            )
        return tuple(map(_c_value, range(1, len(args) + 1), args, self.argtypes))


def native(fn: Any, signature: Any = None) -> Implementation:
    """Wrap the compiled function `fn`, so that it is timed without the cost of Python's call.

    `fn` is a Numba function, or a C function from ctypes, cffi, `numba.cfunc` or an address. A C
    function gets arrays as pointers and scalars by value. Its `signature` is text such as
    'void(float*, int)', a Numba signature or a `CFUNCTYPE`; ctypes' `argtypes` do as well.
    """
    if find_spec("numba") is None:
        raise UsageError("kb.native needs Numba for its compiled loop; run: pip install numba")
    name = function_name(fn)
    if hasattr(fn, "py_func") and hasattr(fn, "overloads"):
        if signature is not None:
            fn.compile(signature)
        return Native(NumbaFunction(fn), framework="numpy", name=name)
    pointer = getattr(fn, "ctypes", fn)
    address, declared = _locate(pointer)
    restype, argtypes = _parse(declared if signature is None else signature)
    return Native(CFunction(fn, address, restype, argtypes), name=name)


def _locate(pointer: Any) -> tuple[int, Any]:
    """A function pointer's address, and the signature that it declares, if any."""
    if isinstance(pointer, int) and pointer > 0:
        return pointer, None
    if isinstance(pointer, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        declared = None if pointer.argtypes is None else (pointer.restype, pointer.argtypes)
        return ctypes.cast(pointer, ctypes.c_void_p).value or 0, declared
    if type(pointer).__module__ == "_cffi_backend":
        ffi = sys.modules["_cffi_backend"].FFI()
        return int(ffi.cast("uintptr_t", pointer)), ffi.typeof(pointer).cname.replace("(*)", "", 1)
    raise UsageError(
        f"kb.native takes a Numba function or a C function pointer, not a {type(pointer).__name__};"
        " pass a Python function to kernbench directly"
    )


def _parse(signature: Any) -> tuple[Any, list[Any]]:
    if signature is None:
        raise UsageError(
            f"the C function's types are not known; set its argtypes, or pass {_EXAMPLE}"
        )
    if hasattr(signature, "_argtypes_"):
        signature = signature._restype_, signature._argtypes_
    elif hasattr(signature, "return_type"):
        signature = f"{signature.return_type}({', '.join(map(str, signature.args))})"
    if isinstance(signature, tuple):
        return signature[0] and _from_ctype(signature[0]), list(map(_from_ctype, signature[1]))
    match = _DECLARATION.fullmatch(str(signature))
    if match is None:
        raise UsageError(f"cannot read the signature {signature!r}; write it as in {_EXAMPLE}")
    listed = [] if match[2].strip() in ("", "void") else match[2].split(",")
    returns_nothing = match[1].split()[0] in ("void", "none")
    return None if returns_nothing else _from_text(match[1]), list(map(_from_text, listed))


def _from_text(text: str) -> Any:
    if any(mark in text for mark in ("*", "[", "CPointer", "voidptr")):
        return ctypes.c_void_p
    words = [word.removesuffix("_t") for word in text.split() if word != "const"]
    if words[1:] and words[-1] not in _ENDS_OF_TYPES:
        words.pop()  # The parameter's name.
    if words[-2:] == ["long", "int"]:
        words.pop()
    if (name := " ".join(words)) in _SCALARS:
        return _SCALARS[name]
    raise UsageError(unknown("C type", text.strip(), [*_SCALARS, "any pointer"]))


def _from_ctype(ctype: Any) -> Any:
    if issubclass(ctype, ctypes._Pointer | ctypes.c_void_p):
        return ctypes.c_void_p
    if ctype not in _SCALARS.values():
        raise UsageError(f"kb.native cannot pass a {ctype.__name__}; use pointers and numbers")
    return ctype


def _c_value(position: int, value: Any, ctype: Any) -> Any:
    is_array = frameworks.of(value) is not None
    if ctype is ctypes.c_void_p:
        if value is None:
            return 0
        layout = frameworks.layout_of(value) if is_array else None
        if layout is None or not layout.is_dense:
            raise UsageError(f"argument {position} is a pointer in C; pass a contiguous array")
        return layout.address
    is_real = np.dtype(ctype).kind == "f"
    if is_array or not (is_real or np.asarray(value).dtype.kind in "biu"):
        raise UsageError(f"argument {position} is {np.dtype(ctype)} in C; pass such a number")
    if not is_real and ctype(int(value)).value != value:
        raise UsageError(f"argument {position}, {value}, does not fit C's {np.dtype(ctype)}")
    return float(value) if is_real else int(value)
