"""YAML as people type it, with a line number kept for every value."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from yaml.constructor import SafeConstructor
from yaml.resolver import Resolver

from kernbench.errors import UsageError, unknown
from kernbench.support import files

_FIXES = {"\t": "use spaces, not tabs", "`": "remove the Markdown fence"}
"""By the character at which the parser stopped."""
_MOST_NODES, _DEEPEST = 500_000, 100
_FEWER = "write long lists as ranges, such as {from: 1, to: 1000}"
_LARGEST = files.SizeLimit(10**7, _FEWER)
_MERGE, *_TYPED = (f"tag:yaml.org,2002:{name}" for name in ("merge", "null", "bool", "float"))


class Located(UsageError):
    """An error that already names its file and line."""


def load(path: Path) -> yaml.Node | None:
    text = files.read_text(path, "suite file", _LARGEST)
    # Pasted text brings these, and YAML would keep them as parts of names.
    text = text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{ZERO WIDTH SPACE}", "")
    if len(text) > _MOST_NODES:
        _require_few_values(text, path)
    try:
        loader = yaml.SafeLoader(text)
        loader.name = str(path)
        node: yaml.Node | None = loader.get_single_node()
    except yaml.MarkedYAMLError as error:
        mark, start = error.problem_mark, error.context_mark
        assert mark is not None
        begun = f", {error.context} on line {start.line + 1}" if start else ""
        fix = _FIXES.get(text[mark.index : mark.index + 1], "correct the YAML there")
        raise Located(f"{path}:{mark.line + 1}: {error.problem}{begun}; {fix}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise Located(f"{path}:{line}: a control character; save the file as plain text") from None
    except RecursionError:
        raise Located(f"{path}:1: it nests too deeply; a suite file needs four levels") from None
    if node is not None:
        _expanded_size(node, {})
    return node


def _require_few_values(text: str, path: Path) -> None:
    """Count them with libyaml, in a fraction of the minutes that reading them would take."""
    count = depth = 0
    # Mistakes are left to the reader, which has the better words for them.
    with suppress(yaml.YAMLError):
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            count += isinstance(event, yaml.NodeEvent) and _listed_in(getattr(event, "value", ""))
            if count >= _MOST_NODES:
                raise Located(f"{path} has more than {_MOST_NODES:,} values; {_FEWER}")
            if depth > _DEEPEST:
                return


def _listed_in(scalar: str) -> int:
    """The values that a scalar may stand for, since a list may be typed without its brackets."""
    return 1 + scalar.count(",")


def _expanded_size(node: yaml.Node, sizes: dict[int, int]) -> int:
    """Count the values that `node` stands for, and refuse aliases that stand for too many."""
    if id(node) not in sizes:
        # One that holds itself is refused where it is read.
        sizes[id(node)] = 1
        if isinstance(node, yaml.ScalarNode):
            sizes[id(node)] = _listed_in(node.value)
        else:
            inner = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
            sizes[id(node)] += sum(_expanded_size(each, sizes) for each in inner)
    if sizes[id(node)] >= _MOST_NODES:
        with at(node):
            raise UsageError("with its aliases and merge keys written out this is vast; use fewer")
    return sizes[id(node)]


@contextmanager
def at(node: yaml.Node) -> Iterator[None]:
    """Add the file and line of `node` to the usage errors that are raised inside."""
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
    """Read `node` as a number, a bool, None or a string, or a list as a tuple of those."""
    if isinstance(node, yaml.SequenceNode) and depth < 3:
        return tuple(value(item, depth + 1) for item in node.value)
    if not isinstance(node, yaml.ScalarNode):
        with at(node):
            raise UsageError("expected a number, a word or a list of them")
    if node.style:
        return node.value
    text = node.value.replace("\N{MINUS SIGN}", "-")
    if not any(map(str.isdigit, text)):
        tag = Resolver().resolve(yaml.ScalarNode, text.lower(), (True, False))  # type: ignore[no-untyped-call, unused-ignore]
        return yaml.safe_load(text.lower()) if tag in _TYPED else text
    # Python reads the numbers, since to YAML 1.1 010 is 8, 1:30 is 90 and 1e-5 is text.
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        # 1e6 is how people write a size; 1.0 is how they write a factor.
        number = float(text)
        return int(number) if number.is_integer() and "e" in text.lower() else number
    return text
