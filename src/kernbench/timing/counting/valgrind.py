"""Finding Valgrind, and starting a program under it."""

from __future__ import annotations

import platform
import shutil
import subprocess
from functools import cache
from pathlib import Path

INSTALL = "apt-get install valgrind"
PROCESSORS = ("x86_64", "aarch64")
# The same on every machine: size, ways and line. Many ways make misses depend less on addresses.
CACHES = "--I1=32768,8,64", "--D1=32768,16,64", "--LL=8388608,16,64"


def why_unavailable() -> str | None:
    if platform.system() != "Linux" or platform.machine() not in PROCESSORS:
        return "it needs Linux on x86-64 or ARM64"
    return None if shutil.which("valgrind") else f"Valgrind is not installed; run {INSTALL}"


@cache
def version() -> str:
    return subprocess.run(["valgrind", "--version"], capture_output=True, text=True).stdout.strip()


def command(dumps: Path) -> list[str]:
    """The command that runs a program under callgrind, which writes to `dumps`.1, .2 and so on."""
    # Nothing is simulated until the program asks.
    return [
        *("valgrind", "--quiet", "--tool=callgrind", "--vgdb=no", "--cache-sim=yes", *CACHES),
        *("--instr-atstart=no", "--collect-atstart=no", "--dump-line=no"),
        *("--compress-strings=no", "--compress-pos=no"),
        # Valgrind would read a bare % as the start of a field.
        f"--callgrind-out-file={str(dumps).replace('%', '%%')}",
    ]
