"""`kb.configs`: one function under every combination of its tuning keywords."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from kernbench.definitions.implementation import Implementation, as_implementation
from kernbench.errors import UsageError
from kernbench.support.strict_json import in_name, plain


def configs(fn: Any, /, **choices: Any) -> dict[str, Implementation]:
    """Make a race of `fn` with each combination of the `choices`, named like `tile=16-warps=4`.

    Each choice is a keyword of `fn` with a list of values, or one value for all. `fn` may be an
    `Implementation`. Each one in the race can be called, and has its keywords in `configuration`.
    """
    base = as_implementation(fn)
    if not choices:
        raise UsageError("kb.configs has nothing to vary; add a keyword, as in tile=[16, 32]")
    race: dict[str, Implementation] = {}
    for values in itertools.product(*itertools.starmap(_listed, choices.items())):
        keywords = dict(zip(choices, values, strict=True))
        name = "-".join(f"{key}={in_name(plain(value))}" for key, value in keywords.items())
        if name in race:
            raise UsageError(f"two configurations are both {name}; list each value once")
        race[name] = _configured(base, name, keywords)
    return race


def _listed(key: str, given: Any) -> list[Any]:
    single = isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable)
    values = [given] if single else list(given)
    if not values:
        raise UsageError(f"{key}= has no values; list at least one")
    return values


def _configured(base: Implementation, name: str, keywords: dict[str, Any]) -> Implementation:
    made = copy.copy(base)
    made.name, made.configuration = name, base.configuration | keywords
    made.fn, made.prepare = (
        None if function is None else partial(function, **keywords)
        for function in (base.fn, base.prepare)
    )
    return made
