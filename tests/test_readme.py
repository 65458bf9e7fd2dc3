import re
from pathlib import Path


def test_the_first_example_runs_as_printed(pytester):
    readme = (Path(__file__).parent.parent / "README.md").read_text()
    pytester.makepyfile(test_mine=re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1])
    result = pytester.runpytest("--benchmark-only", "--benchmark-max-time=0.002")
    assert result.ret == 0
    result.stdout.fnmatch_lines([" cpu *numpy*1.00x*", " cpu *mine*x*"])
