"""The guarantee `cuda-graph`: it can be captured, and a replay on new values is right."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from kernbench.accuracy.checker import Checker
from kernbench.accuracy.resizing.sizes import Sizes
from kernbench.accuracy.verdict import Unjudgeable, Wrong
from kernbench.arrays import frameworks
from kernbench.call.autograd import Backward
from kernbench.call.call import Call
from kernbench.definitions.implementation import Implementation
from kernbench.errors import AccuracyError, add_lines, first_line


def require(checker: Checker, sizes: Sizes) -> None:
    call, name = sizes.oracles.call, checker.binding.name
    own = call.implementations[name]
    if any(frameworks.owner(array).name == "jax" for array in checker.binding.arrays.values()):
        raise Unjudgeable("JAX launches from threads of its own, which cannot be captured")
    if not call.arguments.redrawn:
        raise Unjudgeable("no input can be given new values; draw one with tensors.normal")
    replaying = Implementation(own.fn, own.framework, partial(_captured, call, own), name=own.name)
    binding = replace(call, implementations={name: replaying}).binding(name)
    try:
        with checker.deputy(binding, sizes.oracles) as deputy:
            binding.load(0)
            binding.prepare()
            for draw in (1, 0, 1):
                deputy.check(draw)
    except AccuracyError as error:
        cause = "it may launch on another stream than the current one, or read values on the host"
        add_lines(error, f"this was a replay of its graph on new values: {cause}")
        raise
    except Exception as error:
        if error is not binding.raised or call.device.fault():
            raise
        raise Wrong(f"it cannot be captured: {type(error).__name__}: {first_line(error)}") from None


def _captured(call: Call, own: Implementation, /, *args: Any, **kwargs: Any) -> Callable[[], Any]:
    """Both frameworks keep freed memory for its stream, so nothing else takes the graph's."""
    cuda = sys.modules["cupy"].cuda
    streams = call.device.streams(multi=True)

    def run() -> Any:
        # A backward pass runs on its forward pass's stream and memory, so both are captured.
        if isinstance(fn, Backward):
            fn.rewind(*args, **kwargs)
        return fn(*args, **kwargs)

    with streams:
        fn = own.prepared(*args, **kwargs)
        # Libraries set themselves up on a stream's first use, and pools grow.
        for _ in range(2):
            run()
        call.device.synchronize()
        streams.exec.begin_capture(cuda.runtime.streamCaptureModeGlobal)
        try:
            results = run()
            graph = streams.exec.end_capture()
        except Exception:
            _abandon(streams.exec)
            raise

    def replay() -> Any:
        graph.launch(streams.exec)
        return results

    return replay


def _abandon(stream: Any) -> None:
    """End a capture that has failed. PyTorch would report that failure again at its next launch."""
    with suppress(RuntimeError):
        stream.end_capture()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        with suppress(RuntimeError):
            torch.ones(1, device="cuda").add_(1)
