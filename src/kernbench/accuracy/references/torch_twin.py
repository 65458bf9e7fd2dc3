"""Running PyTorch code in float64 throughout, without altering its modules or tensors."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode

from kernbench.accuracy.references.torch_modes import uncompiled
from kernbench.arrays import tree

_WIDER = {torch.float32: torch.float64, torch.complex64: torch.complex128}
_WIDENING_CASTS = {"float": torch.Tensor.double, "cfloat": torch.Tensor.cdouble}
_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")


class Twin(TorchFunctionMode):  # type: ignore[misc]
    """Gives every function float64 tensors. A cast to float32 is skipped; a narrower one rounds."""

    def __init__(
        self, location: str, admit: Callable[[Any, Any], Any], *, is_single: bool, has_doubles: bool
    ) -> None:
        """`admit(wide, original)` may change each float tensor that comes from outside.

        With `is_single`, narrow tensors are widened only to float32. `has_doubles` says that the
        kernel's own inputs are float64.
        """
        super().__init__()
        self._location, self._admit = torch.device(location), admit
        self._is_single = is_single
        self._default_eps = 2.0**-52 if has_doubles else 2.0**-23
        # The original is kept too, so that its id is not used again.
        self._wide: dict[int, tuple[Any, Any]] = {}
        self._adopted: dict[Any, list[tuple[dict[str, Any], dict[str, Any]]]] = {}

    def wide(self, tensor: Any) -> Any:
        """The float64 copy that stands for `tensor`. Integers are copied as they are."""
        if id(tensor) not in self._wide:
            with torch._C.DisableTorchFunction():
                self._wide[id(tensor)] = tensor, self._copy(tensor)
        return self._wide[id(tensor)][1]

    @contextmanager
    def running(self, module: Any) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(torch.float32 if self._is_single else torch.float64)
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            stack.enter_context(torch.autocast(self._location.type, enabled=False))
            stack.enter_context(uncompiled())
            stack.callback(self._release)
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", ".* when there are global hooks on modules")
            # A function may call modules that it has closed over.
            stack.enter_context(register_module_forward_pre_hook(lambda m, _: self._adopt(m)))
            if module is not None:
                self._adopt(module)
            stack.enter_context(self)
            yield

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "view" and any(isinstance(a, torch.dtype) for a in (*args, *kwargs.values())):
            return func(*args, **kwargs)
        args, kwargs = tree.rebuild((args, kwargs), self._widened)
        if name == "rms_norm" and len(args) < 4 and kwargs.get("eps") is None:
            # Its default follows the dtype, and kernels for narrow types compute in float32.
            kwargs = kwargs | {"eps": self._default_eps}
        if name not in _RECURRENT or self._location.type != "cuda":
            return (func if self._is_single else _WIDENING_CASTS.get(name, func))(*args, **kwargs)
        # Without cuDNN its steps can be seen.
        enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
        try:
            return func(*args, **kwargs)
        finally:
            torch.backends.cudnn.enabled = enabled

    def _widened(self, leaf: Any) -> Any:
        if isinstance(leaf, torch.dtype):
            return leaf if self._is_single else _WIDER.get(leaf, leaf)
        is_narrow = isinstance(leaf, torch.Tensor) and self._wide_dtype(leaf) != leaf.dtype
        return self.wide(leaf) if is_narrow else leaf

    def _copy(self, tensor: Any) -> Any:
        # Accelerators other than CUDA have no float64. A tensor on the host is there on purpose.
        device = tensor.device if tensor.device.type in ("cpu", "cuda") else self._location
        if tensor.grad_fn is not None and torch.is_grad_enabled():
            return tensor.to(device, self._wide_dtype(tensor), copy=True)
        copy = tensor.detach().to(device).to(self._wide_dtype(tensor), copy=True)
        if copy.layout == torch.strided and (copy.is_floating_point() or copy.is_complex()):
            copy = self._admit(copy, tensor)
        return copy.requires_grad_(tensor.requires_grad)

    def _adopt(self, module: Any) -> None:
        """Put copies in place of a module's tensors, until it is released."""
        for part in () if module in self._adopted else module.modules():
            if part in self._adopted or isinstance(part, torch.jit.ScriptModule):
                continue
            stores = (vars(part), part._parameters, part._buffers)
            self._adopted[part] = [(store, dict(store)) for store in stores]
            for store in stores[1:]:
                store.update({k: self.wide(t) for k, t in store.items() if t is not None})
            if isinstance(part, torch.nn.RNNBase):
                # It would pack the copies into one buffer for cuDNN, and keep that.
                vars(part)["flatten_parameters"] = lambda: None

    def _release(self) -> None:
        for saved in self._adopted.values():
            for store, contents in saved:
                store.clear()
                store.update(contents)
        self._adopted.clear()

    def _wide_dtype(self, tensor: Any) -> Any:
        if self._is_single:
            is_narrow = tensor.dtype.is_floating_point and tensor.dtype.itemsize < 4
            return torch.float32 if is_narrow else tensor.dtype
        if tensor.dtype.is_complex:
            return torch.complex128
        return torch.float64 if tensor.dtype.is_floating_point else tensor.dtype
