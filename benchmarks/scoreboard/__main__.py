"""Scores the automatic tolerance on right kernels, and on mutants that are made from them by rule.

python benchmarks/scoreboard [--only NAME ...] [--seed N] [--set LIMIT=VALUE ...]

`--set` changes an entry of the table of limits, to show what the rule behind it is worth.
"""

import argparse
import warnings
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import product

import jax
import numpy as np
import torch
from operations import KernelOperations, Mutation, Operations, Style, TorchOperations
from problems import PROBLEMS

import kernbench as kb

OPERATIONS = {
    "numpy": Operations(np),
    "torch": TorchOperations(torch),
    "jax": Operations(jax.numpy),
}
STYLES = {
    "fused": Style(),
    "staged": Style(stores_steps=True),
    "fast": Style(order="running", is_fast=True),
    "ascending": Style(order="ascending"),
}
GAINS = {
    "float32": (1e-5, 1e-4, 1e-3),
    "float16": (2e-3, 5e-3, 0.03),
    "bfloat16": (0.01, 0.03, 0.1),
}
WRONG_FACTORS = (1.02, 2)
MOST_SITES = 12
CLEARLY_WRONG = 4
"""A mutant counts from this many times the own error of the reference, by root mean square."""


@dataclass
class Score:
    name: str
    is_right: bool
    ratios: tuple[float, float]
    """Its error over the reference's own: as a root mean square, and at the worst element."""
    is_refused: bool
    is_close: bool
    cause: str

    def __str__(self):
        return f"  {self.name}: {self.ratios[0]:.1f} / {self.ratios[1]:.1f} {self.cause}"


def mutations(formula, arrays, dtype):
    counting = KernelOperations(arrays[0].dtype, Style())
    counting.run(formula, arrays)
    amounts = {"gain": GAINS[dtype], "wrong constant": WRONG_FACTORS}
    for rule, count in counting.sites.items():
        sites = np.unique(np.linspace(0, count - 1, MOST_SITES).round().astype(int))
        yield from (Mutation(rule, *each) for each in product(sites, amounts.get(rule, [0])))


def kernels(formula, arrays, dtype):
    """The right ones and the mutants, by name. Each takes and gives NumPy's arrays."""

    def styled(style, mutation=None):
        return lambda *given: KernelOperations(given[0].dtype, style, mutation).run(formula, given)

    right = {name: styled(style) for name, style in STYLES.items()}
    right["eager"] = partial(in_framework, "torch", formula)
    return right, {str(m): styled(Style(), m) for m in mutations(formula, arrays, dtype)}


def in_framework(framework, formula, *arrays):
    tensors = kb.Tensors.on("cpu").using(framework)
    return tensors.device.to_host(formula(OPERATIONS[framework], *map(tensors.from_numpy, arrays)))


def cast(arrays, dtype):
    return [a if a.dtype.kind == "i" else a.astype(dtype) for a in arrays]


def own_result(framework, formula, arrays):
    if framework != "numpy":
        return in_framework(framework, formula, *arrays)
    return cast([formula(OPERATIONS["numpy"], *cast(arrays, "float32"))], arrays[0].dtype)[0]


def error_ratios(result, own, exact):
    errors, owns = (np.abs(each.astype(float) - exact) for each in (result, own))
    errors = np.nan_to_num(errors, nan=np.inf)
    if not errors.any():
        return 0.0, 0.0
    # Where the reference happens to be exact, it counts as erring by one rounding.
    least = (
        np.abs(exact) * float(jax.numpy.finfo(own.dtype).eps) / 8 if own.dtype.kind != "i" else 0
    )
    owns = np.maximum(owns, least)
    return np.sqrt((errors**2).sum() / (owns**2).sum()), errors.max() / owns.max()


def is_close(result, own):
    tensors = kb.Tensors.on("cpu").using("torch")
    try:
        torch.testing.assert_close(*map(tensors.from_numpy, (result, own.astype(result.dtype))))
    except AssertionError:
        return False
    return True


def scores(name, dtype, framework, seed, stress):
    formula, makers, _ = PROBLEMS[name]
    tensors = kb.Tensors.on("cpu", seed)
    arrays = [make(tensors, dtype) for make in makers]
    right, mutants = kernels(formula, arrays, dtype)
    reference = kb.Implementation(partial(formula, OPERATIONS[framework]), framework)
    try:
        failed = kb.check(
            right | mutants, *arrays, reference=reference, on_error="record", stress=stress
        ).failed
    except kb.AccuracyError as error:
        failed = dict.fromkeys(right | mutants, error)
    exact = formula(OPERATIONS["numpy"], *cast(arrays, "float64"))
    own = own_result(framework, formula, arrays)
    for label, kernel in (right | mutants).items():
        result, failure = kernel(*arrays), failed.get(label)
        if failure and not isinstance(failure, kb.AccuracyError):
            raise failure
        yield Score(
            f"{name}, {dtype}, {framework}: {label}",
            label in right,
            error_ratios(result, own, exact),
            failure is not None,
            is_close(result, own),
            str(failure or "").partition("\n")[0].removeprefix(f"{label}: ")[:110],
        )


def report(found, is_verbose):
    right = [each for each in found if each.is_right]
    wrong = [each for each in found if not each.is_right and each.ratios[0] >= CLEARLY_WRONG]
    refused, missed = [s for s in right if s.is_refused], [s for s in wrong if not s.is_refused]
    print("Errors are over the reference's own, as root mean square / worst element.")
    print("Right kernels that were refused:", *refused or ["  none"], sep="\n")
    if is_verbose:
        print("Right kernels that err much:", *(s for s in right if max(s.ratios) > 3), sep="\n")
    print("Mutants that were missed:", *missed or ["  none"], sep="\n")
    print(
        f"right kernels refused: {len(refused)} of {len(right)}; "
        f"by assert_close: {sum(not each.is_close for each in right)}"
    )
    caught, by_peer = len(wrong) - len(missed), sum(not each.is_close for each in wrong)
    print(
        f"mutants caught: {caught} of {len(wrong)} ({caught / len(wrong):.1%}); "
        f"by assert_close: {by_peer} ({by_peer / len(wrong):.1%})"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PROBLEMS, default=PROBLEMS, metavar="NAME")
    parser.add_argument("--frameworks", nargs="+", choices=OPERATIONS, default=OPERATIONS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", nargs="+", default=[], metavar="LIMIT=VALUE")
    parser.add_argument("--verbose", action="store_true", help="list right kernels that err much")
    parser.add_argument("--stress", action="store_true", help="with the default stress draws")
    given = parser.parse_args()
    stress = None if given.stress else False
    for name, value in (setting.split("=") for setting in given.set):
        limits = import_module("kernbench.accuracy.limits")
        setattr(limits, name, type(getattr(limits, name))(float(value)))
    warnings.simplefilter("ignore", kb.CheckWarning)
    np.seterr(all="ignore")
    cases = [(n, d, f) for n in given.only for d in PROBLEMS[n][2] for f in given.frameworks]
    report([score for case in cases for score in scores(*case, given.seed, stress)], given.verbose)


if __name__ == "__main__":
    main()
