"""The bytes that a call moves and touches, and the precision in which it computes."""

from __future__ import annotations

from kernbench.arrays import frameworks, modules, outputs
from kernbench.arrays import precision as precisions
from kernbench.call.call import Call
from kernbench.engine.outcome import Outcome


def bytes_moved(outcome: Outcome, call: Call) -> int:
    """Inputs plus outputs. An array updated in place is both."""
    arguments = outcome.binding.arguments
    read = sum(slot.nbytes for slot in arguments.inputs) + _parameter_bytes(outcome, call)
    return read + sum(slot.nbytes for slot in arguments.outputs) + _bytes_returned(outcome)


def _parameter_bytes(outcome: Outcome, call: Call) -> int:
    """The bytes of the kernel's module, or of the reference's if the kernel is a function."""
    tensors = modules.tensors(outcome.binding.implementation.fn)
    if not tensors and call.options.reference is not None:
        tensors = modules.tensors(call.reference_function)
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def _bytes_returned(outcome: Outcome) -> int:
    returned = [] if outcome.binding.arguments.outputs else outputs.split(outcome.output)
    return sum(int(output.nbytes) for output in returned if frameworks.of(output))


def footprint(outcome: Outcome, call: Call) -> int:
    arguments = sum(slot.nbytes for slot in call.arguments.slots)
    return arguments + _bytes_returned(outcome) + _parameter_bytes(outcome, call)


def precision(outcome: Outcome, call: Call) -> str | None:
    """The precision of the largest float input: beside fp8 matrices, scales do no work."""
    largest = max(call.arguments.floats, key=lambda slot: slot.size, default=None)
    declared, verdict = call.options.precision, outcome.checker.verdict
    if not declared and verdict and verdict.narrow_error and call.device.kind == "cuda":
        declared = precisions.TF32
    return precisions.of(largest.dtype, declared).name if largest else None
