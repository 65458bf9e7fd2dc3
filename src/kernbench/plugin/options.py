"""The command-line options. Their values are checked when the session starts."""

from __future__ import annotations

import pytest

PREFIX = "--kernbench-"
VALUED = {
    "device": ("NAMES", "Devices to run on, such as cpu,cuda:1. Default: cpu, and cuda if usable."),
    "seed": ("N", "Seed of the tensors fixture. Default: 0."),
    "warmup": ("N", "Make exactly N warm-up calls. Default: until times are stable."),
    "repeat": ("N", "Make exactly N timed calls. Default: until the median is precise."),
    "threads": ("N", "CPU threads for BLAS, OpenMP, Numba and PyTorch. Default: 1."),
    "cache": ("MODE", "warm or cold. Default: warm."),
    "timer": ("NAME", "auto, trace, events or wall. Default: auto."),
    "suite": ("FILE", "The suite file. Default: the nearest suite.yaml above each test."),
    "level": ("NAME", "The suite file's quick, default or full sizes."),
    "max-size": ("N", "Run each kernel's swept axis over every size from 1 to N."),
    "filter": ("NAMES", "Run only the tests of these kernels, named exactly."),
    "model-dir": ("DIR", "A folder of safetensors weights for resnet50. Default: seeded ones."),
    "report": ("FILES", "Write a report of the run to a .html, .md or .csv file. Repeatable."),
    "threshold": ("PERCENT", "The gate's limit for rows that set none. Default: 3%%."),
    "allow": ("NAMES", "What the gate lets pass: gone rows, a mismatch of hardware or method."),
    "verdicts": ("FILES", "Write the gate's verdicts to a .md, .json or .csv file. Repeatable."),
}
FLAGS = {
    "gate": "With --benchmark-compare: fail the tests that have become slower.",
    "profile": "Run each CUDA kernel inside the profiler's range; write a profile per CPU row.",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kernbench", "checking and timing tensor kernels")
    for name, (metavar, description) in VALUED.items():
        action = "append" if metavar in ("NAMES", "FILES") else "store"
        group.addoption(PREFIX + name, action=action, metavar=metavar, help=description)
    for name, description in FLAGS.items():
        group.addoption(PREFIX + name, action="store_true", default=None, help=description)


def any_given(config: pytest.Config) -> bool:
    return any(config.getoption(PREFIX + name) is not None for name in (*VALUED, *FLAGS))
