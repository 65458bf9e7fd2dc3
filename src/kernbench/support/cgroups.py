"""The limits of this process's Linux control groups, in version 1 or 2, at every level."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_SELF = Path("/proc/self")
# For each version: the file of the limit, and the statistics of memory that cannot be reclaimed.
_MEMORY = {
    "memory.max": ("anon", "shmem"),
    "memory.limit_in_bytes": ("total_rss", "total_shmem"),
}


def free_memory(process: Path = _SELF) -> int | None:
    """What the tightest limit has left. Cached files do not count, since they give way."""
    left = []
    for group in _groups(process, "memory"):
        for file, held in _MEMORY.items():
            if (limit := _text(group / file)).isdigit():
                statistics = dict(map(str.split, _text(group / "memory.stat").splitlines()))
                left.append(max(0, int(limit) - sum(int(statistics.get(k, 0)) for k in held)))
    return min(left, default=None)


def cpu_quota(process: Path = _SELF) -> float | None:
    """The tightest quota, in cores."""
    quotas = []
    for group in _groups(process, "cpu"):
        names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
        words = " ".join(_text(group / name) for name in names).split()
        if len(words) == 2 and words[0].isdigit():
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def _groups(process: Path, controller: str) -> Iterator[Path]:
    """The folders of the process's own group, and of each one above it that is mounted here."""
    paths = {
        name: PurePosixPath(path)
        for _, names, path in (line.split(":", 2) for line in _lines(process / "cgroup"))
        for name in names.split(",")
    }
    for line in _lines(process / "mountinfo"):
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


def _lines(path: Path) -> list[str]:
    return _text(path).splitlines()


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="surrogateescape").strip()
    return ""
