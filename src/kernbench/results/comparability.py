"""The one definition of "comparable": two times are, if their methods do not differ."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

Method = dict[str, Any]

LISTED_ARRAYS = 32
_PARTS = (
    *("hardware", "timer", "cache", "threads", "shapes", "dtypes", "further_arrays"),
    *("streams", "transfers", "host", "sustained", "processor"),
)


def method(facts: Mapping[str, Any]) -> Method:
    """Pick from a row's `facts` those that decide its time, apart from the code under test."""
    return {part: facts[part] for part in _PARTS if part in facts}


def version_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """List the versions that differ between two environments. Times stay comparable across them."""
    before, now = (
        {name: facts.get(name) for name in ("driver", "cuda", "python")}
        | dict(facts.get("versions") or {})
        for facts in (old, new)
    )
    changed = (
        name for name in before if before[name] and now.get(name) not in (None, before[name])
    )
    return [f"{name} {before[name]} to {now[name]}" for name in changed]


def arrays(shapes: Sequence[Sequence[int]], dtypes: Sequence[str]) -> dict[str, Any]:
    """A call's arrays as a row holds them: the first few, and a digest of the others."""
    further = json.dumps([shapes[LISTED_ARRAYS:], dtypes[LISTED_ARRAYS:]]).encode()
    return {
        "shapes": [list(shape) for shape in shapes[:LISTED_ARRAYS]],
        "dtypes": list(dtypes[:LISTED_ARRAYS]),
        "further_arrays": hashlib.sha256(further).hexdigest()[:8] * (len(shapes) > LISTED_ARRAYS),
    }


def differences(old: Method, new: Method) -> str:
    """Say how two methods differ, or nothing. A part that one did not record is no evidence."""
    parts = (part for part in old if part in new and old[part] != new[part])
    return "; ".join(
        "the later arrays differ in shape or dtype"
        if part == "further_arrays"
        else f"{part} was {old[part]}, is {new[part]}"
        for part in parts
    )
