"""The command line's values, checked."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import pytest

from kernbench import files
from kernbench.errors import UsageError, unknown
from kernbench.plugin.options import PREFIX
from kernbench.results.verdicts import Policy
from kernbench.settings import CACHES, TIMERS, Settings
from kernbench.suite.grid import LEVELS

_PROFILE_FOLDER = "kernbench-profiles"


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
    suite, model_dir = (paths(config, option) for option in ("suite", "model-dir"))
    if model_dir and not model_dir[0].exists():
        raise UsageError(f"{PREFIX}model-dir {model_dir[0]} does not exist; check the path")
    return Choices(
        devices=_names(config, "device"),
        kernels=_names(config, "filter"),
        level=_word(config, "level", LEVELS) or "default",
        max_size=_count(config, "max-size", 1),
        suite=suite[0] if suite else None,
        model_dir=model_dir[0] if model_dir else None,
    )


def settings(config: pytest.Config) -> Settings:
    profiling = config.getoption(PREFIX + "profile")
    return Settings(
        seed=_count(config, "seed", 0) or 0,
        warmup=_count(config, "warmup", 0),
        repeat=_count(config, "repeat", 1),
        threads=_count(config, "threads", 1) or 1,
        cache=_word(config, "cache", CACHES) or "warm",
        timer=_word(config, "timer", TIMERS) or "auto",
        profile_dir=config.invocation_params.dir / _PROFILE_FOLDER if profiling else None,
    )


def policy(config: pytest.Config) -> Policy:
    threshold, allow = (config.getoption(PREFIX + name) for name in ("threshold", "allow"))
    return Policy.parse(threshold, allow, PREFIX)


def paths(config: pytest.Config, option: str) -> list[Path]:
    given = config.getoption(PREFIX + option)
    texts = [given] if isinstance(given, str) else given or []
    if "" in texts:
        raise UsageError(f"{PREFIX}{option} is empty; give it a path, or leave it out")
    return [config.invocation_params.dir / files.typed(text) for text in texts]


def _names(config: pytest.Config, option: str) -> list[str]:
    given = config.getoption(PREFIX + option)
    names = [name for text in given or () for name in text.replace(",", " ").split()]
    if given and not names:
        raise UsageError(f"{PREFIX}{option} is empty; give it a name, or leave it out")
    return list(dict.fromkeys(names))


def _word(config: pytest.Config, option: str, known: tuple[str, ...]) -> str | None:
    given: str | None = config.getoption(PREFIX + option)
    if given is not None and given.lower() not in known:
        raise UsageError(unknown(PREFIX + option, given, known))
    return given and given.lower()


def _count(config: pytest.Config, option: str, least: int) -> int | None:
    given = config.getoption(PREFIX + option)
    if given is None:
        return None
    try:
        count = int(given)
    except ValueError:
        count = least - 1
    if not least <= count < 1 << 62:
        raise UsageError(f"{PREFIX}{option} is {given!r}; give a whole number, {least} or more")
    return count
