"""Sending the calls of a callable through a hook, under whatever name they are made."""

from __future__ import annotations

import functools
import gc
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from kernbench.arrays import modules
from kernbench.definitions.implementation import function_name
from kernbench.errors import UsageError

Hook = Callable[[Callable[..., Any], Any, tuple[Any, ...], dict[str, Any]], Any]
"""Gets what to call, the module whose `forward` that is or else None, and the arguments."""
_PLACEHOLDER = "the function that takes the call"


def intercepting(target: Any, hook: Hook) -> AbstractContextManager[Any]:
    """A context in which each call of `target`, or of a module of that class, goes to `hook`."""
    if modules.is_module(target):
        return _of_method(type(target).forward, lambda owner: owner is target, hook)
    if modules.is_module_class(target):
        return _of_method(target.forward, lambda owner: isinstance(owner, target), hook)
    if isinstance(target, type) or not callable(target):
        raise UsageError(
            f"{target!r} cannot be captured; pass a function, or a class of PyTorch modules"
        )
    if operator := _custom_operator(target):
        return _of_operator(operator, hook)
    if isinstance(target, FunctionType):
        return _with_other_code(target, lambda own, args, kwargs: hook(own, None, args, kwargs))
    if isinstance(target, MethodType):
        return _of_method(target.__func__, lambda owner: owner is target.__self__, hook)
    if isinstance(type(target).__call__, FunctionType):
        return _of_method(type(target).__call__, lambda owner: owner is target, hook)
    return _under_every_name(_Proxy(target, hook))


def _of_method(
    method: Any, is_wanted: Callable[[Any], bool], hook: Hook
) -> AbstractContextManager[Any]:
    if not isinstance(method, FunctionType):
        raise UsageError(
            f"{method!r} is not written in Python; capture the module before scripting"
        )

    def take(own: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not (args and is_wanted(owner := args[0])):
            return own(*args, **kwargs)
        return hook(
            MethodType(own, owner), owner if modules.is_module(owner) else None, args[1:], kwargs
        )

    return _with_other_code(method, take)


def _custom_operator(target: Any) -> Any:
    """The overload, or the packet of them, if `target` is one of PyTorch's operators."""
    operators, operator = sys.modules.get("torch._ops"), getattr(target, "_opoverload", target)
    kinds = (operators.OpOverload, operators.OpOverloadPacket) if operators else ()
    return operator if isinstance(operator, kinds) else None


def _of_operator(operator: Any, hook: Hook) -> ExitStack:
    packet = getattr(operator, "overloadpacket", operator)
    overloads = [getattr(packet, name) for name in packet.overloads()]
    spellings = [packet, *overloads] if operator is packet or len(overloads) == 1 else [operator]
    stack = ExitStack()
    for call in {type(each).__call__ for each in spellings}:
        stack.enter_context(_of_method(call, lambda op: any(op is s for s in spellings), hook))
    return stack


@contextmanager
def _with_other_code(function: FunctionType, take: Callable[..., Any]) -> Iterator[None]:
    """Send a function's calls to `take` by exchanging its code, so every name for it follows."""
    if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
        raise UsageError(
            f"{function_name(function)} works only when it is iterated or awaited; "
            "capture a function that it calls"
        )
    code, signature = function.__code__, inspect.signature(function)
    own = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    own.__kwdefaults__ = function.__kwdefaults__
    with ExitStack() as stack:
        if "__signature__" not in vars(function):
            vars(function)["__signature__"] = signature
            stack.callback(vars(function).pop, "__signature__")
        stack.callback(setattr, function, "__code__", code)
        function.__code__ = _forwarding(code, functools.partial(take, own))
        yield


def _forwarding(code: CodeType, take: Callable[..., Any]) -> CodeType:
    """Code that passes its arguments to `take`, with as many free variables as `code`."""
    free = "".join(f"free{at}, " for at in range(len(code.co_freevars)))
    source = (
        f"def outer({free}):\n"
        f" def captured(*args, **kwargs):\n"
        f"  take = {_PLACEHOLDER!r}\n"
        f"  return take(args, kwargs)\n"
        f"  ({free})\n"
    )
    made = compile(source, "<kernbench.capture>", "exec")
    for _ in ("outer", "captured"):
        made = next(each for each in made.co_consts if isinstance(each, CodeType))
    constants = tuple(take if each == _PLACEHOLDER else each for each in made.co_consts)
    return made.replace(co_consts=constants)


class _Proxy:
    """Stands for a callable. It has slots, so that its own reference is never replaced."""

    __slots__ = ("_hook", "_target")

    def __init__(self, target: Any, hook: Hook) -> None:
        self._target, self._hook = target, hook

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._hook(self._target, None, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)


@contextmanager
def _under_every_name(proxy: _Proxy) -> Iterator[None]:
    """A compiled function has no code to exchange, so whatever names it gets the proxy."""
    _replace_references([proxy._target, proxy])
    try:
        yield
    finally:
        _replace_references([proxy, proxy._target])


def _replace_references(old_and_new: list[Any]) -> None:
    old, new = old_and_new
    for holder in gc.get_referrers(old):
        if isinstance(holder, CellType):
            holder.cell_contents = new
        elif type(holder) is functools.partial and holder.func is old:
            holder.__setstate__((new, holder.args, holder.keywords, vars(holder)))  # type: ignore[attr-defined]
        elif holder is not old_and_new:
            with suppress(TypeError):
                _replace_values(
                    holder if isinstance(holder, dict | list) else vars(holder), old, new
                )


def _replace_values(names: Any, old: Any, new: Any) -> None:
    # A class caches what its namespace holds, and would go on using that.
    if isinstance(names, dict) and "__module__" in names and "__doc__" in names:
        return
    for key, value in list(enumerate(names) if isinstance(names, list) else names.items()):
        if value is old:
            names[key] = new
