"""A saved run says when it lacks rows, so that a later slowdown cannot pass as a new row."""

import pytest

RIGHT = "def test_right(kernbench):\n    kernbench(int, reference=None)\n"
WRONG = """
def test_wrong(kernbench, tensors):
    kernbench(lambda x: 3 * x, tensors.normal(9), reference=double)
"""


def test_a_whole_run_is_not_incomplete(bench):
    skipped = "@pytest.mark.skip\ndef test_skipped(): pass\ndef test_left_out(): pass\n"
    assert "incomplete" not in bench(RIGHT + WRONG + skipped, "-k", "not left").run["kernbench"]


def test_a_module_that_cannot_be_imported(bench, pytester):
    pytester.makepyfile(test_a="import absent")
    assert bench(RIGHT, "--continue-on-collection-errors").run["kernbench"]["incomplete"]


def test_a_run_that_a_test_ends(bench):
    ending = "def test_end(): pytest.exit('enough', 1)\n"
    assert bench(RIGHT + ending).run["kernbench"]["incomplete"]


def test_a_run_in_which_every_kernel_is_wrong_replaces_the_file(bench):
    assert [*bench(WRONG).run["kernbench"]["statuses"].values()] == ["wrong"]


@pytest.mark.slow
@pytest.mark.parametrize("later", ["", RIGHT])
def test_under_xdist_a_failure_before_the_first_row(bench, pytester, later):
    pytest.importorskip("xdist")
    # Any option of ours would start the collecting of rows earlier.
    pytester.makepyprojecttoml("[tool.kernbench]\ndevice = 'cpu'")
    ours = bench(WRONG + later, "-n1", subprocess=True, device=None).run["kernbench"]
    assert ([*ours["statuses"].values()], "incomplete" in ours) == (["wrong"], False)
