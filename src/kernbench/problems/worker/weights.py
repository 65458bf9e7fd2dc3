"""Giving a candidate module the weights of the problem's model."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import torch

from kernbench.arrays import modules

Named = dict[str, Any]
"""Tensors by their names in a module."""


def of(module: Any) -> Named:
    """Its parameters, buffers and plain tensors, whether or not parts of it are compiled."""
    named = [
        *module.named_parameters(remove_duplicate=False),
        *module.named_buffers(remove_duplicate=False),
        *((k.removeprefix("self."), v) for k, v in modules.buffers(module, {}).items()),
    ]
    return {name.replace("_orig_mod.", ""): tensor for name, tensor in named}


def copy(source: Named, module: Any, names: Mapping[str, str]) -> None:
    """Copy tensors of `source` into a module. `names` has the module's own name for each."""
    own = of(module)
    # A candidate may have made its weights in this mode, outside of which they cannot be written.
    with torch.inference_mode():
        for name, own_name in names.items():
            if own_name in own:
                own[own_name].copy_(source[name].reshape(own[own_name].shape))


def other_floats(named: Named, paired: Collection[str]) -> Named:
    """The float tensors that are not among the `paired` ones under any name, each once."""
    known = {id(named[name]) for name in paired}
    others = {id(v): k for k, v in named.items() if v.is_floating_point() and id(v) not in known}
    return {name: named[name] for name in others.values()}


def equals(theirs: Named, own: Named) -> dict[str, list[str]]:
    """For each of `theirs`, the names of the `own` tensors with its values, in whatever shape."""
    sizes = {each.numel() for each in theirs.values()}
    flat = {name: each.flatten().cpu() for name, each in own.items() if each.numel() in sizes}
    wanted = ((name, each.flatten().cpu()) for name, each in theirs.items())
    return {
        name: [k for k, v in flat.items() if len(v) == len(each) and v.equal(each.to(v))]
        for name, each in wanted
    }


class WeightsView(torch.nn.Module):  # type: ignore[misc]
    """Shows the engine some of a candidate's tensors, to vary and to watch.

    Any others are the candidate's own affair, such as a weight that it folds on its first call.
    """

    def __init__(self, parameters: Named, buffers: Named) -> None:
        super().__init__()
        self._parameters.update(parameters)
        self._buffers.update(buffers)
