"""The cores and memory that this process may use, under Linux's control groups too."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

_SELF = Path("/proc/self")
# For cgroups 2 and 1: the file of the limit, and the kinds of memory that cannot be reclaimed.
_MEMORY = {
    "memory.max": ("anon", "shmem"),
    "memory.limit_in_bytes": ("total_rss", "total_shmem"),
}

found_thread_limits: list[int] = []
"""The limit on threads that held before each of kernbench's own, with the user's first."""


def allowed_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_cores() -> int:
    """How many threads can work at once."""
    return math.ceil(min(len(allowed_cores()), cpu_quota() or math.inf))


def usable_threads() -> int:
    """How many threads a check may use: the cores, or the fewer that the user has allowed."""
    return min([usable_cores(), *found_thread_limits[:1]])


def free_memory(process: Path = _SELF) -> int:
    """The bytes left under the tightest limit. Cached files do not count, since they give way."""
    import psutil

    left = [int(psutil.virtual_memory().available)]
    for group in _groups(process, "memory"):
        for file, held in _MEMORY.items():
            if (limit := _text(group / file)).isdigit():
                statistics = dict(map(str.split, _text(group / "memory.stat").splitlines()))
                left.append(max(0, int(limit) - sum(int(statistics.get(k, 0)) for k in held)))
    return min(left)


@cache
def cpu_quota(process: Path = _SELF) -> float | None:
    """The cores' worth of time that the process gets, if a control group limits that."""
    quotas = []
    for group in _groups(process, "cpu"):
        names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
        words = " ".join(_text(group / name) for name in names).split()
        if len(words) == 2 and words[0].isdigit():
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def _groups(process: Path, controller: str) -> Iterator[Path]:
    """The folders of the process's own group, and of each one above it that is mounted here."""
    listed = (line.split(":", 2) for line in _text(process / "cgroup").splitlines())
    paths = {name: PurePosixPath(path) for _, names, path in listed for name in names.split(",")}
    for line in _text(process / "mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split()
        if kind == "cgroup2" or (kind == "cgroup" and controller in options.split(",")):
            root, folder = map(_unescaped, mount.split()[3:5])
            own = paths.get("" if kind == "cgroup2" else controller)
            # A container's mount starts at its own group, and may be told the host's path to it.
            within = own.relative_to(root) if own and own.is_relative_to(root) else PurePosixPath()
            yield from (Path(folder, part) for part in (within, *within.parents))


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), path)


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="surrogateescape").strip()
    return ""
