"""Watching PyTorch's operations without involving its compiler."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode


def uncompiled() -> AbstractContextManager[Any]:
    """A context in which compiled functions run eagerly, as they must under a mode."""
    # Asking for it would import the compiler, which takes seconds.
    if "torch._dynamo" not in sys.modules:
        return nullcontext()
    stance: AbstractContextManager[Any] = torch.compiler.set_stance("force_eager")
    return stance


class EagerMode(TorchDispatchMode):  # type: ignore[misc]
    """A dispatch mode that also sees higher-order operators, such as flex_attention."""

    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise the first use of a mode imports the compiler.
        return False


def name_of(func: Any) -> str:
    """The name of an operator, without its overload."""
    return str(getattr(func, "overloadpacket", func).__name__)
