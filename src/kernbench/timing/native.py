"""The host's clock around a compiled loop of calls."""

from __future__ import annotations

import ctypes
import sys
import time
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from kernbench.arrays import frameworks
from kernbench.definitions.native import CFunction, Native, NumbaFunction
from kernbench.errors import UsageError
from kernbench.timing.wall import WallTimer
from kernbench.timing.workload import Workload


class NativeTimer(WallTimer):
    """Times a compiled loop. It calls through an address, so the optimiser cannot drop a call."""

    name = "native"

    def __init__(self, workload: Workload) -> None:
        if sys.platform == "win32":
            raise UsageError("kb.native needs clock_gettime; on Windows pass the function itself")
        super().__init__(workload)
        implementation = workload.binding.implementation
        assert isinstance(implementation, Native)
        function = implementation.function
        calls = [implementation.positional(*arguments) for arguments in workload.arguments]
        if isinstance(function, CFunction):
            self._address, signature, self._args = _for_c(function, calls[0])
            rows = [_c_pointers(function, args) for args in calls]
        else:
            self._address, signature, self._args = _for_numba(function, calls[0])
            rows = [list(map(_array_address, args)) for args in calls]
        # Row i holds the addresses of the arrays for call i, which differ for in-place kernels.
        self._addresses = np.array(rows, np.uintp)
        self._stamps = np.zeros((2, 2), np.int64)
        self._loop = _compiled_loop(signature, isinstance(function, CFunction))
        self.burst(0)

    def burst(self, length: int) -> int:
        self._loop(self._address, self._args, self._addresses, length, self._stamps)
        seconds, nanoseconds = (self._stamps[1] - self._stamps[0]).tolist()
        return int(seconds * 10**9 + nanoseconds)


def _for_numba(function: NumbaFunction, args: tuple[Any, ...]) -> tuple[int, Any, tuple[Any, ...]]:
    dispatcher = function.compiled
    signature = dispatcher.typingctx.resolve_function_type(
        numba.typeof(dispatcher), tuple(map(numba.typeof, args)), {}
    )
    compiled = dispatcher.overloads[signature.args]
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    return address, compiled.signature, args


def _for_c(function: CFunction, args: tuple[Any, ...]) -> tuple[int, Any, tuple[Any, ...]]:
    def numba_type(ctype: Any) -> Any:
        if ctype is ctypes.c_void_p:
            return types.voidptr
        # C passes narrow integers extended to an int.
        return numba.from_dtype(np.dtype(ctype if ctypes.sizeof(ctype) >= 4 else ctypes.c_int))

    returned = types.void if function.restype is None else numba_type(function.restype)
    return function.address, returned(*map(numba_type, function.argtypes)), args


def _c_pointers(function: CFunction, args: tuple[Any, ...]) -> list[int]:
    return [a if t is ctypes.c_void_p else 0 for a, t in zip(args, function.argtypes, strict=True)]


def _array_address(value: Any) -> int:
    layout = frameworks.layout_of(value) if isinstance(value, np.ndarray) else None
    return layout.address if layout else 0


@cache
def _compiled_loop(signature: Any, is_c: bool) -> Any:
    call = _caller(signature, is_c)
    clock_gettime = ctypes.CDLL(None).clock_gettime
    clock_gettime.argtypes, clock_gettime.restype = (ctypes.c_int, ctypes.c_size_t), ctypes.c_int
    monotonic = time.CLOCK_MONOTONIC

    def loop(address: int, args: Any, addresses: Any, length: int, stamps: Any) -> None:
        last_row, start = len(addresses) - 1, stamps.ctypes.data
        clock_gettime(monotonic, start)
        for index in range(length):
            call(address, args, addresses, index & last_row)
        clock_gettime(monotonic, start + np.uintp(16))

    return numba.njit(loop)


def _caller(signature: Any, is_c: bool) -> Any:
    """An intrinsic that calls the function at an address, with one row's array addresses."""

    def generate(context: Any, builder: Any, own: Any, values: Any) -> Any:
        address, packed, addresses, row = values
        table = context.make_array(own.args[2])(context, builder, addresses).data
        first = builder.mul(row, row.type(len(signature.args)))
        args = []
        for position, wanted in enumerate(signature.args):
            pointer = builder.load(builder.gep(table, [builder.add(first, row.type(position))]))
            if is_c and wanted == types.voidptr:
                args.append(builder.inttoptr(pointer, cgutils.voidptr_t))
                continue
            value = builder.extract_value(packed, position)
            value = context.cast(builder, value, own.args[1][position], wanted)
            if isinstance(wanted, types.Array):
                array = context.make_array(wanted)(context, builder, value)
                array.data = builder.inttoptr(pointer, array.data.type)
                value = array._getvalue()
            args.append(value)
        (_call_c if is_c else _call_numba)(context, builder, address, signature, args)
        return context.get_dummy_value()

    def typer(_: Any, address: Any, args: Any, addresses: Any, row: Any) -> Any:
        return types.void(address, args, addresses, row), generate

    return intrinsic(typer)


def _call_c(context: Any, builder: Any, address: Any, signature: Any, args: list[Any]) -> None:
    returned = signature.return_type
    result = ir.VoidType() if returned == types.void else context.get_value_type(returned)
    prototype = ir.FunctionType(result, [arg.type for arg in args])
    builder.call(builder.inttoptr(address, prototype.as_pointer()), args)


def _call_numba(context: Any, builder: Any, address: Any, signature: Any, args: list[Any]) -> None:
    convention, returned = context.call_conv, signature.return_type
    prototype = convention.get_function_type(returned, signature.args)
    function = builder.inttoptr(address, prototype.as_pointer())
    status, result = convention.call_function(builder, function, returned, signature.args, args)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    context.nrt.decref(builder, returned, result)
