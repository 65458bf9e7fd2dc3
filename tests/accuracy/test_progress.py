"""A long check says what it is doing. Here a check lasts until it has said so."""

import re
from threading import Event

import pytest
from formulas import double

import kernbench as kb
from kernbench.support import progress

LINE = r"kernbench: still checking double after \d+ s \(in the reference, during the first check\)"
WAITING = """
    from threading import Event
    from kernbench.support import progress

    def test_it(kerncheck, tensors, monkeypatch):
        said, say = Event(), progress.say

        def noting(line):
            if "in the reference," in line and not said.is_set():
                say(line)
                said.set()

        def reference(x):
            assert said.wait(60)
            return x + x

        monkeypatch.setattr(progress, "say", noting)
        monkeypatch.setattr(progress, "_FIRST_AFTER", 0.001)
        monkeypatch.setattr(progress, "_THEN_EVERY", 0.001)
        kerncheck(double, tensors.normal(9), reference=reference, stress=False)
"""


def test_a_script_is_told_and_a_quick_check_is_silent(monkeypatch):
    lines, said, x = [], Event(), kb.Tensors.on("cpu").normal(9)

    def write(line):
        lines.append(line)
        if re.fullmatch(LINE, line):
            said.set()

    def reference(x):
        assert said.wait(60), lines
        return x + x

    monkeypatch.setattr(progress, "_FIRST_AFTER", 3600)
    with progress.written_to(write):
        kb.check(double, x, reference=double, stress=False)
        assert not lines
        monkeypatch.setattr(progress, "_FIRST_AFTER", 0.001)
        monkeypatch.setattr(progress, "_THEN_EVERY", 0.001)
        kb.check(double, x, reference=reference, stress=False)


@pytest.mark.parametrize(
    "options",
    [
        pytest.param([], id="plain"),
        pytest.param(["--kernbench-isolate"], id="isolated"),
        pytest.param(["-n1"], id="xdist"),
    ],
)
@pytest.mark.slow
def test_the_line_gets_past_pytests_capture(bench, options):
    result = bench(WAITING, *options, subprocess=True)
    result.assert_outcomes(passed=1)
    assert len(re.findall(LINE, result.stderr.str())) == 1
