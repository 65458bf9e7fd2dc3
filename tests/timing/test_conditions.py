"""What is said of the machine: the warnings of a row, and `kernbench doctor`."""

import pytest

from kernbench import cli
from kernbench.devices import nvml
from kernbench.timing import conditions


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ({"cpu_wait": 0.01, "load": 9.0, "other_processes": 0, "throttled": []}, []),
        ({"cpu_wait": None, "other_processes": None, "throttled": None}, []),
        ({"cpu_wait": 0.5}, ["the CPU was busy: waited for a core 50% of the time"]),
        ({"other_processes": 2}, ["2 other process(es) on this GPU"]),
        ({"throttled": ["power cap"], "sm_mhz": 1965, "max_sm_mhz": 1980}, []),
        (
            {"throttled": nvml.throttles(0x45), "sm_mhz": 900, "max_sm_mhz": 1980},
            ["the GPU was throttled to 900 of 1980 MHz: power cap, thermal (hardware)"],
        ),
    ],
)
def test_warnings(seen, expected):
    assert conditions.warnings(seen) == expected


def test_doctor(capsys):
    assert cli.main(["doctor"]) == 0
    printed = capsys.readouterr().out
    for part in ("pytest-benchmark 5", "cpu: ", "timer: wall", "GB/s", "noise now", "cuda"):
        assert part in printed
