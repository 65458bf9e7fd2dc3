"""Watching PyTorch's operations without involving its compiler."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode


def uncompiled() -> AbstractContextManager[Any]:
    """What is compiled whole refuses to run in a mode. Asking would import the compiler."""
    if "torch._dynamo" not in sys.modules:
        return nullcontext()
    stance: AbstractContextManager[Any] = torch.compiler.set_stance("force_eager")
    return stance


class EagerMode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first use of a mode imports the compiler, which takes seconds."""
        return False
