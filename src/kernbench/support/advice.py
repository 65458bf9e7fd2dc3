"""The wording of fixes that depend on who is calling."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class Advice:
    """Words a fix for a script or a notebook. The pytest plugin brings a subclass."""

    def setting(self, name: str, value: str) -> str:
        return f"pass {name}={value!r}"

    def device(self, name: str) -> str:
        return f"make the arguments with kb.Tensors.on({name!r})"


_given = [Advice()]


def current() -> Advice:
    return _given[-1]


@contextmanager
def from_caller(advice: Advice) -> Iterator[None]:
    _given.append(advice)
    try:
        yield
    finally:
        _given.remove(advice)
