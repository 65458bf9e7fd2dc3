"""Lending a reference other tensors in place of its modules' own, and taking them back."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_pre_hook

Replace = Callable[[Any], Any]


@contextmanager
def replaced(modules: Iterable[Any], parameter: Replace | None, buffer: Replace) -> Iterator[None]:
    """Applies to `modules`, and to any other that this thread calls, such as one in a closure.

    Whatever the call stores in their attributes is gone afterwards.
    """
    saved: dict[Any, list[tuple[Any, dict[str, Any]]]] = {}
    thread = threading.get_ident()

    def adopt(outer: Any, *_: Any) -> None:
        is_new = outer not in saved and threading.get_ident() == thread
        for part in (each for each in outer.modules() if each not in saved) if is_new else ():
            stores = vars(part), part._parameters, part._buffers
            saved[part] = [(store, dict(store.items())) for store in stores]
            for (store, values), replace in zip(
                saved[part], (buffer, parameter, buffer), strict=True
            ):
                for name, tensor in values.items():
                    if replace and torch.is_tensor(tensor):
                        store[name] = replace(tensor)
            if parameter and isinstance(part, torch.nn.RNNBase):
                # It would pack the copies into one buffer for cuDNN, and keep that.
                vars(part)["flatten_parameters"] = lambda: None

    try:
        with warnings.catch_warnings(), register_module_forward_pre_hook(adopt):
            warnings.filterwarnings("ignore", ".* when there are global hooks on modules")
            for module in modules:
                adopt(module)
            yield
    finally:
        for store, contents in (each for stores in saved.values() for each in stores):
            if isinstance(store, dict):  # A scripted module's stores are not, and gain no names.
                store.clear()
            for name, value in contents.items():
                store[name] = value
