"""A problem in KernelBench's form, and a candidate's `ModelNew`."""

from __future__ import annotations

import random
from collections import Counter
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from kernbench.accuracy.stress import parameters
from kernbench.arrays import compute, modules
from kernbench.definitions.implementation import Implementation
from kernbench.errors import UsageError, is_out_of_memory
from kernbench.problems.forms import kernelbench
from kernbench.problems.forms.candidate import Candidate
from kernbench.problems.forms.kernelbench import ModuleProblem
from kernbench.problems.task import EvalOptions
from kernbench.problems.worker import loading, weights
from kernbench.problems.worker.pairing import Entrant, Pairing, load_candidate
from kernbench.problems.worker.plain_result import PlainResult
from kernbench.tensors.factory import Tensors

_ENTRY = "ModelNew"
_SAMPLED = 64


class ModulePairing(Pairing):
    def __init__(self, problem: ModuleProblem, tensors: Tensors, options: EvalOptions) -> None:
        self._tensors, self._options, self.workloads = tensors, options, [None]
        file = f"{problem.name}.py"
        self.module = loading.load("problem", {file: problem.source}, file)
        kind, self._get_inputs, self._get_init_inputs = (
            loading.entry(self.module, name) for name in kernelbench.NAMES
        )
        self.reference = self._model = self._placed(self._built(kind))
        self._draws_on_device = tensors.device.location != "cpu"

    def inputs(self, workload: int) -> tuple[Any, ...]:
        try:
            return tuple(self._tensors.derive(self._drawn))
        except (RuntimeError, TypeError) as error:
            # It may mix in the host's arrays or generators.
            if not self._draws_on_device or is_out_of_memory(error):
                raise
        self._draws_on_device = False
        return self.inputs(workload)

    def load(self, candidate: Candidate) -> None:
        # KernelBench runs a candidate among the problem's names, and many rely on that.
        known = {k: v for k, v in vars(self.module).items() if k[:2] != "__" and k != _ENTRY}
        self._kind = load_candidate(candidate, _ENTRY, **known)
        self._defaults = torch.get_default_dtype(), torch.get_default_device()
        built, theirs = self._built(self._kind), weights.of(self._model)
        own = weights.of(built)
        self._copied = [k for k in theirs if k in own and own[k].shape == theirs[k].shape]
        self._names = {name: name for name in self._copied}
        weights.copy(theirs, built, self._names)
        unmatched = [name for name in theirs if name not in self._names]
        others = weights.other_floats(own, self._copied)
        self.weights = {"copied": len(self._copied), "unmatched": unmatched, "own": list(others)}
        # A renamed weight is known by its values, unless another one has them too.
        equals = weights.equals(weights.other_floats(theirs, self._copied), others)
        claims = Counter(each for found in equals.values() for each in found)
        self._names |= {k: v[0] for k, v in equals.items() if len(v) == 1 == claims[v[0]]}
        self._is_ambiguous = any(v and k not in self._names for k, v in equals.items())
        self._instance = self._placed(built)
        self._as_loaded = self._sample_of_weights()

    def entrant(self, workload: int) -> Entrant:
        if self.changes_state:
            return Entrant(Implementation(self._instance))
        own, learned = weights.of(self._instance), modules.parameters(self._model)
        shared = {name: own[name] for name in self._copied if name in own}
        view = weights.WeightsView(
            {name: each for name, each in shared.items() if name in learned},
            {name: each for name, each in shared.items() if name not in learned},
        )
        return Entrant(Implementation(view, prepare=self._for_present_weights))

    def why_no_other_weights(self, inputs: tuple[Any, ...], leeway: float) -> str | None:
        """Name ambiguous weights, or folded ones, which make the result follow the seed."""
        if self._is_ambiguous:
            return "its renamed weights cannot be told apart"
        seed = self._options.seed
        first, second = (PlainResult.of(self._loaded(each), inputs) for each in (seed, seed + 1))
        has_folded = second.distance(first) > leeway
        return "it keeps weights in a form of its own when it is built" if has_folded else None

    def _for_present_weights(self, *_: Any) -> Any:
        """The candidate, or a new instance of it if the model's weights have been varied."""
        return self._instance if self._sample_of_weights() == self._as_loaded else self._loaded()

    def _loaded(self, seed: int | None = None) -> Any:
        """A new instance, built as the first was, whatever defaults its calls have set since."""
        (dtype, place), present = self._defaults, torch.get_default_dtype()
        torch.set_default_dtype(dtype)
        try:
            with nullcontext() if place == torch.get_default_device() else place:
                built = self._built(self._kind, seed)
        finally:
            torch.set_default_dtype(present)
        weights.copy(weights.of(self._model), built, self._names)
        return self._placed(built)

    def _sample_of_weights(self) -> list[object]:
        varied = parameters.named(self._model).values()
        return [compute.fingerprint(each.detach().flatten()[:_SAMPLED]) for each in varied]

    def _built(self, kind: Any, seed: int | None = None) -> Any:
        """Build a module. Both sides share a seed, so weights that are drawn alike are equal."""
        _seed(self._options.seed)
        arguments = self._get_init_inputs()
        _seed(self._options.seed if seed is None else seed)
        if not modules.is_module(built := kind(*arguments)):
            raise loading.MissingEntry(
                f"{type(built).__name__} is no module; derive it from torch.nn.Module"
            )
        return built

    def _placed(self, module: Any) -> Any:
        module.to(self._tensors.device.location)
        if self._options.is_inference:
            module.eval()
        return module

    def _drawn(self) -> Any:
        """Call `get_inputs`, on the device if it can, since large ones are slow on the host."""
        with torch.device(self._tensors.device.location if self._draws_on_device else "cpu"):
            drawn = self._get_inputs()
        if not isinstance(drawn, list | tuple):
            raise UsageError(f"get_inputs gave a {type(drawn).__name__}; return a list of inputs")
        return drawn


def _seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)
