"""The last line of a test run says what was skipped."""

from pathlib import Path

import pytest

SOME = """
import pytest

@pytest.mark.parametrize("n", range(3))
def test_imports(n):
    pytest.importorskip("absent.part")

@pytest.mark.skip(reason="needs cuda: no driver")
def test_marked(): pass

def test_unexplained():
    pytest.skip("not today")

@pytest.mark.xfail
def test_expected_to_fail():
    assert False
"""
WHOLE = "import pytest\npytest.importorskip('absent')\ndef test_a(): pass\ndef test_b(): pass"


@pytest.fixture(autouse=True)
def conftest(pytester):
    pytester.makeconftest((Path(__file__).parents[1] / "conftest.py").read_text())


@pytest.mark.parametrize("workers", ["0", "2"])
def test_tests_and_whole_files_are_counted_apart_and_once(pytester, workers):
    pytester.makepyfile(test_some=SOME, test_whole=WHOLE, test_another=WHOLE)
    assert pytester.runpytest_subprocess("-n", workers).outlines[-1] == (
        "Skipped 3 tests and 2 whole files for want of absent; 1 test for want of cuda; "
        "1 test for other reasons."
    )


def test_nothing_is_said_where_nothing_was_skipped(pytester):
    pytester.makepyfile("def test_it(): pass")
    assert "1 passed" in pytester.runpytest_inprocess().outlines[-1]
