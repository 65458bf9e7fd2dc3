"""The options that decide which tests there are."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import pytest

from kernbench.errors import UsageError
from kernbench.plugin.options import PREFIX
from kernbench.plugin.stash_keys import OPTIONS


@dataclass(frozen=True)
class Choices:
    """Which tests run, at which sizes, on which devices."""

    devices: list[str]
    kernels: list[str]
    level: str
    max_size: int | None
    suite: Path | None
    model_dir: Path | None

    @property
    def sizes(self) -> str:
        """What decides which cases there are."""
        return " ".join(
            str(c) for c in (self.level, self.max_size, self.suite and self.suite.name) if c
        )


def choices(config: pytest.Config) -> Choices:
    values = config.stash[OPTIONS]
    if (model_dir := values.get("model-dir")) and not model_dir.exists():
        raise UsageError(f"{PREFIX}model-dir {model_dir} does not exist; check the path")
    return Choices(
        devices=values.get("device", []),
        kernels=values.get("filter", []),
        level=values.get("level", "default"),
        max_size=values.get("max-size"),
        suite=values.get("suite"),
        model_dir=model_dir,
    )
