"""YAML as people type it, with a line number kept for every value."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from yaml.constructor import SafeConstructor

from kernbench.errors import UsageError, unknown
from kernbench.support import files

# YAML 1.1 reads 010 as 8, 1:30 as 90 and 1e-5 as text; nobody who types a size means that.
_INTEGER = re.compile(r"[-+]?\d+(_\d+)*")
_FLOAT = re.compile(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?")
_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NULLS = ("", "~", "null")
_FIXES = {"'\\t'": "use spaces, not tabs", "'`'": "remove the Markdown fence"}
_MOST_NODES = 500_000
_MERGE = "tag:yaml.org,2002:merge"


class Located(UsageError):
    """An error that already names its file and line."""


def load(path: Path) -> yaml.Node | None:
    text = files.read_text(path, "suite file")
    # Pasted text brings these, and YAML would keep them as parts of names.
    text = text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{ZERO WIDTH SPACE}", "")
    try:
        loader = yaml.SafeLoader(text)
        loader.name = str(path)
        node: yaml.Node | None = loader.get_single_node()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        begun = (
            f", {error.context} on line {error.context_mark.line + 1}" if error.context_mark else ""
        )
        hints = (fix for sign, fix in _FIXES.items() if sign in str(error.problem))
        fix = next(hints, "correct the YAML there")
        raise Located(f"{path}:{line}: {error.problem}{begun}; {fix}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise Located(f"{path}:{line}: a control character; save the file as plain text") from None
    except RecursionError:
        raise Located(f"{path}:1: it nests too deeply; a suite file needs four levels") from None
    if node is not None:
        _expanded_size(node, {})
    return node


def _expanded_size(node: yaml.Node, sizes: dict[int, int]) -> int:
    """How many values it stands for. Aliases of aliases make that grow exponentially."""
    if id(node) not in sizes:
        # One that holds itself is refused where it is read.
        sizes[id(node)] = 1
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        inner = (
            node.value
            if isinstance(node, yaml.SequenceNode)
            else [n for pair in pairs for n in pair]
        )
        sizes[id(node)] = 1 + sum(_expanded_size(each, sizes) for each in inner)
    if sizes[id(node)] >= _MOST_NODES:
        with at(node):
            raise UsageError("with its aliases and merge keys written out this is vast; use fewer")
    return sizes[id(node)]


@contextmanager
def at(node: yaml.Node) -> Iterator[None]:
    """Give usage errors raised inside the place of this node."""
    try:
        yield
    except Located:
        raise
    except UsageError as error:
        raise Located(f"{node.start_mark.name}:{node.start_mark.line + 1}: {error}") from None


def mapping(
    node: yaml.Node, wanted: str, known: Iterable[str] | None = None
) -> dict[str, yaml.Node]:
    with at(node):
        if not isinstance(node, yaml.MappingNode):
            raise UsageError(f"expected {wanted}")
    seen = set()
    for key, _ in node.value:
        with at(key):
            if not isinstance(key, yaml.ScalarNode):
                raise UsageError(f"expected {wanted}")
            if key.value in seen and key.tag != _MERGE:
                raise UsageError(f"{key.value!r} appears twice; keep one")
            if known is not None and key.value not in known and key.tag != _MERGE:
                raise UsageError(unknown("key", key.value, known))
        seen.add(key.value)
    merged = yaml.MappingNode(node.tag, list(node.value), node.start_mark, node.end_mark)
    with at(node):
        try:
            SafeConstructor().flatten_mapping(merged)
        except (yaml.YAMLError, RecursionError):
            raise UsageError("'<<' must merge another mapping") from None
    return {key.value: value for key, value in merged.value}


def items(node: yaml.Node) -> list[yaml.Node]:
    """A list's entries. A single value counts as a list of one."""
    return list(node.value) if isinstance(node, yaml.SequenceNode) else [node]


def value(node: yaml.Node, depth: int = 0) -> Any:
    """A number, bool, None or string; or a tuple of such for a list."""
    if isinstance(node, yaml.SequenceNode) and depth < 3:
        return tuple(value(item, depth + 1) for item in node.value)
    if not isinstance(node, yaml.ScalarNode):
        with at(node):
            raise UsageError("expected a number, a word or a list of them")
    text: str = node.value
    if node.style:
        return text
    text = text.replace("\N{MINUS SIGN}", "-")
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        number = float(text)
        # 1e6 is how people write a size; 1.0 is how they write a factor.
        return int(number) if number.is_integer() and "e" in text.lower() else number
    if text.lower().lstrip("+-") in (".inf", ".nan"):
        return float(text.replace(".", ""))
    return None if text.lower() in _NULLS else _WORDS.get(text.lower(), text)
