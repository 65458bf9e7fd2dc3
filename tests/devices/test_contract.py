"""The contract that ships with the plugin, on every device that this machine has."""

import pytest
from added_device import SLATE

from kernbench.devices import accelerator
from kernbench.devices.registry import Registry

CONTRACT = "--pyargs", "kernbench.plugin.device_contract"


@pytest.mark.parametrize("name", ["cpu", "cuda", *accelerator.NAMES])
def test_each_built_in_device_keeps_it(bench, name):
    if problem := Registry().problem(name):
        pytest.skip(f"needs {name}: {problem}")
    result = bench(None, *CONTRACT, device=name)
    assert result.ret == 0
    assert {record["device"] for record in result.records.values()} == {name}


def test_an_added_device_keeps_it(bench, pytester):
    pytester.makeconftest(SLATE)
    bench(None, *CONTRACT, device="slate").assert_outcomes(passed=26, skipped=1)


def test_a_device_that_hands_out_its_own_memory_breaks_it(bench, pytester):
    pytester.makeconftest(
        SLATE.replace("    def sync", "    def to_host(self, a): return a\n    def sync")
    )
    result = bench(None, *CONTRACT, device="slate")
    result.stdout.fnmatch_lines(["FAILED *test_a_host_copy_is_a_copy*"])


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('"numpy"', "None", "Slate, from * has no framework"),
        ('"numpy"', "'tf'", "unknown framework 'tf'"),
        ('"slate"', "'cpu'", "* a second device 'cpu'"),
        ('"slate"', "'my slate'", "* use no spaces"),
        ("[Slate()]", "Slate", "* return a list"),
        ("class ", "@__import__('dataclasses').dataclass\nclass ", "* eq=False"),
    ],
)
def test_an_unfit_device_is_refused(bench, pytester, right, wrong, message):
    pytester.makeconftest(SLATE.replace(right, wrong))
    bench(None, *CONTRACT, device="slate").stderr.fnmatch_lines([f"ERROR: {message}*"])
