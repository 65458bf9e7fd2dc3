"""Turning a call into one for its forward, its backward or its full pass."""

from __future__ import annotations

import sys
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from kernbench.arrays import dtypes, frameworks, modules, outputs, tree
from kernbench.call import autograd, differentiation
from kernbench.call.autograd import Wiring
from kernbench.call.binding import Binding
from kernbench.call.call import Call
from kernbench.call.differentiation import Differentiation
from kernbench.definitions.implementation import Function, Implementation
from kernbench.errors import UsageError
from kernbench.tensors.arguments import Arguments
from kernbench.tensors.factory import Tensors
from kernbench.tensors.tracking import Scope

# The place of the output gradients in the order of draws: after all of the test's own.
_DOUT_POSITION = 1 << 30


def named(call: Call, which: str) -> Call:
    """The call as the rows of that pass name it."""
    name = which if call.options.name is None else f"{call.options.name}-{which}"
    return replace(call, options=replace(call.options, name=name), which_pass=which)


def derive(call: Call, which: str, seed: int) -> Call:
    call, given = named(call, which), call.arguments
    if which == "forward":
        return call
    if given.outputs or call.options.transfers:
        raise UsageError(
            f"the {which} pass needs a kernel that returns its result, without transfers=; "
            "for a backward kernel that writes into buffers, use kernbench.grad"
        )
    positions, outline, douts, hints = _draw_douts(call, seed if given.seed is None else given.seed)
    douts = douts if call.options.dout is None else _given_douts(call.options.dout, douts)
    clobbers = [*(slot.array for slot in given.in_place), *douts]
    first = next(iter(call.implementations.values()))
    arguments = Arguments((*given.args, *douts), given.kwargs, None, first.fn, clobbers)
    dout_slots = [slot for dout in douts if (slot := arguments.slot_of(dout))]
    for index, slot in enumerate(dout_slots):
        slot.label = "dout" if len(douts) == 1 else f"dout[{index}]"
    trained = first.fn if call.options.reference is None else call.reference_function
    if call.options.reference is not None and modules.behind(trained) is None:
        trained = None
    plan = Differentiation(
        dout_slots,
        differentiation.variables(arguments, trained, dout_slots),
        positions,
        which == "full",
        hints,
        outline,
        call.implementations,
    )
    leaves = list(map(arguments.slot_of, tree.leaves((given.args, given.kwargs))))
    wiring = Wiring(
        [[at for at, leaf in enumerate(leaves) if leaf is slot] for slot in plan.input_variables],
        positions,
        outline,
        [slot.written for slot in plan.input_variables],
    )
    implementations = {
        name: _differentiated(each, plan, wiring, call.options.reference is not None)
        for name, each in call.implementations.items()
    }
    # What the test has said of the work and of the output is for the forward pass.
    options = replace(call.options, flops=None, bytes=None, check=None)
    return replace(
        call,
        implementations=implementations,
        arguments=arguments,
        options=options,
        differentiation=plan,
    )


def _differentiated(
    forward: Implementation, plan: Differentiation, wiring: Wiring, checked: bool
) -> Implementation:
    made = Implementation(
        forward.fn,
        forward.framework,
        partial(_prepare, forward, plan, wiring, checked),
        name=forward.name,
    )
    made.configuration = forward.configuration
    return made


def _prepare(
    forward: Implementation,
    plan: Differentiation,
    wiring: Wiring,
    checked: bool,
    /,
    *args: Any,
    **kwargs: Any,
) -> Function:
    own_args, _ = wiring.own(args, kwargs)
    fn = forward.prepared(*own_args, **kwargs)
    if frameworks.owner(args[-1]).name == "jax":
        return autograd.jax_pass(fn, wiring, plan.with_outputs, args, kwargs)
    own = modules.trainable(forward.fn)
    wanted = {
        each.label: each.tensor for each in plan.wrt if isinstance(each, differentiation.Parameter)
    }
    if own and wanted and checked and (missing := [name for name in wanted if name not in own]):
        if [tensor.shape for tensor in own.values()] != [
            tensor.shape for tensor in wanted.values()
        ]:
            raise UsageError(
                f"{forward.name!r} trains no parameter {missing[0]!r}, as the reference does; "
                "give both modules the same parameters, or freeze it with requires_grad_(False)"
            )
        own = dict(zip(wanted, own.values(), strict=True))
    # A function is taken to use the reference's own parameters.
    parameters = (
        [own.get(name, tensor) for name, tensor in wanted.items()]
        if checked
        else list((own or wanted).values())
    )
    return autograd.torch_pass(fn, wiring, parameters, plan.with_outputs, args, kwargs)


def _draw_douts(
    call: Call, seed: int
) -> tuple[list[int], outputs.Outline, list[Any], dict[str, str]]:
    """Draw a gradient for each float output, even if only the reference differentiates it.

    Gives the outputs' positions and outline, those gradients, and the hints for a refusal.
    """
    failures = []
    for binding in replace(call, which_pass="full").bindings():
        try:
            outline, found = _float_outputs(binding)
        except Exception as error:  # noqa: BLE001 - it is reported when that implementation's turn comes
            failures.append(error)
            continue
        finally:
            binding.state.restore()
            call.arguments.restore()
        detached = [at for at, output in found.items() if not _has_gradient(output)]
        if len(detached) < len(found):
            scope = Scope(seed)
            scope.drawn = _DOUT_POSITION
            framework = frameworks.owner(next(filter(_has_gradient, found.values())))
            tensors = Tensors(call.device, scope, framework.name)
            douts = [tensors.normal(o.shape, dtype=frameworks.dtype_of(o)) for o in found.values()]
            hint = "".join(
                f"\n  its output {at + 1} has no gradient; if that is meant, detach the reference's"
                for at in detached
            )
            return list(found), outline, douts, {binding.name: hint}
    if failures:
        raise failures[0]
    raise UsageError(
        f"the {call.which_pass} pass needs outputs that PyTorch or JAX can differentiate; wrap the "
        "kernel in a torch.autograd.Function, or give its backward kernel to kernbench.grad"
    )


def _given_douts(given: Any, drawn: list[Any]) -> list[Any]:
    arrays = frameworks.arrays_in(given)
    found, wanted = (
        [f"{frameworks.dtype_of(a)} {tuple(a.shape)}" for a in each] for each in (arrays, drawn)
    )
    if found != wanted:
        raise UsageError(f"dout= has {found}; pass a gradient for each float output: {wanted}")
    return arrays


def _float_outputs(binding: Binding) -> tuple[outputs.Outline, dict[int, Any]]:
    binding.load(0)
    binding.prepare()
    variables = [s for s in binding.arguments.floats if not s.is_fixed]

    def tracked(all_writable: bool, slot: Any) -> Any:
        array = binding.arrays[slot]
        if slot not in variables or frameworks.owner(array).name != "torch":
            return array
        leaf = array.detach().requires_grad_()
        return autograd.writable(leaf) if slot.written or all_writable else leaf

    def run(*, all_writable: bool) -> Any:
        args, kwargs = binding.arguments.with_arrays(partial(tracked, all_writable))
        return binding.fn(*args, **kwargs)

    with (
        binding.running(),
        sys.modules["torch"].enable_grad() if "torch" in sys.modules else nullcontext(),
    ):
        try:
            returned = run(all_writable=False)
        except RuntimeError as error:
            # Autograd lets nothing overwrite a leaf. If that was the cause, this runs.
            with suppress(RuntimeError):
                run(all_writable=True)
                error.add_note("if it works in place, list that input in clobbers=[...]")
            raise
    return outputs.outline(returned), {
        at: output
        for at, output in enumerate(outputs.split(returned))
        if (framework := frameworks.of(output)) and dtypes.is_inexact(framework.dtype(output))
    }


def _has_gradient(output: Any) -> bool:
    return frameworks.owner(output).name == "jax" or getattr(output, "requires_grad", False)
