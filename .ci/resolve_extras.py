"""Every extra can be installed on every supported platform, and PyTorch keeps its version.

Only metadata is fetched. uv does the resolving, because pip cannot do it for another platform.
"""

import itertools
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROJECT = Path(__file__).parents[1] / "pyproject.toml"
OLDEST, NEWEST = "3.11", "3.14"
LINUX = "x86_64-manylinux_2_28", "aarch64-manylinux_2_28"
OTHERS = "aarch64-apple-darwin", "x86_64-pc-windows-msvc"
PORTABLE = "numba", "bfloat16", "models", "report"
# Releases whose wheels on PyPI are built for that CUDA.
TORCH = {"torch-cuda12": ("2.8.0", "2.10.0"), "torch-cuda13": ("2.11.0", "2.13.0")}


def resolve(python, platform, extras=(), also=""):
    """The version of each package, from wheels alone."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--only-binary=:all:"]
    command += [f"--python-version={python}", f"--python-platform={platform}", "-"]
    command += [str(PROJECT), *(f"--extra={extra}" for extra in extras)] if extras else []
    done = subprocess.run(command, input=also, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{extras} {also} on Python {python}, {platform}:\n{done.stderr}")
    return dict(re.findall(r"^(\S+)==(\S+)", done.stdout, re.MULTILINE))


def resolve_beside_torch(extra, release):
    alone = resolve(OLDEST, LINUX[0], also=f"torch=={release}")
    pinned = "\n".join(f"{name}=={version}" for name, version in alone.items())
    resolve(OLDEST, LINUX[0], [extra], also=pinned)


def main():
    extras = tomllib.loads(PROJECT.read_text())["project"]["optional-dependencies"]
    jobs = []
    with ThreadPoolExecutor(8) as pool:  # The time goes into waiting for the index.
        for python in (OLDEST, NEWEST):
            for platform, extra in itertools.product(LINUX, extras):
                jobs.append(pool.submit(resolve, python, platform, [extra]))
            jobs += [pool.submit(resolve, python, platform, PORTABLE) for platform in OTHERS]
        for extra, releases in TORCH.items():
            jobs += [pool.submit(resolve_beside_torch, extra, release) for release in releases]
    for job in jobs:
        job.result()
    print(f"{len(extras)} extras resolve, and PyTorch's packages stay as they are")


if __name__ == "__main__":
    main()
