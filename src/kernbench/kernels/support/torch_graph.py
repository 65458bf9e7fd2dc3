"""Replaying a PyTorch function from a CUDA graph: the same kernels, launched in one call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from kernbench.kernels.support.guard import Function
from kernbench.kernels.support.libraries import torch


def capture(function: Function) -> Function:
    """Make a `prepare` that captures `function`. Every replay writes the same output tensors."""

    def prepare(*args: Any, **kwargs: Any) -> Callable[[], Any]:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        # cuBLAS and autograd set themselves up on a stream's first use, which cannot be captured.
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            function(*args, **kwargs)
        with torch.cuda.graph(graph, stream=stream):
            results = function(*args, **kwargs)

        def replay() -> Any:
            graph.replay()
            return results

        return replay

    return prepare
