"""Following docs/tutorial.md as a reader would: save, add, change, and run what it says.

`python tests/tutorial.py` follows it in the current folder, with the `pytest` that is on the path.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/tutorial.md"
GPU_STEP = "Write it in Triton"


def follow(folder, with_gpu, pytest=("pytest",)):
    """Gives what each command printed. It must fail exactly where the page says so."""
    printed = []
    for step in PAGE.read_text(encoding="utf-8").split("\n## "):
        blocks = re.findall(r"^```(\w*)\n(.*?)^```", step, re.DOTALL | re.MULTILINE)
        for language, text in blocks if with_gpu or not step.startswith(GPU_STEP) else ():
            if language == "sh":
                printed.append(run(folder, text, pytest))
            elif language:
                heading, _, code = text.partition("\n")
                edit(folder / heading.removeprefix("# "), language, code)
    return printed


def edit(path, language, code):
    before = path.read_text() if path.exists() else ""
    if language == "python":
        path.write_text(f"{before}\n{code}")
    else:
        old, new = (line[1:] for line in code.splitlines())
        assert before.count(old) == 1
        path.write_text(before.replace(old, new))


def run(folder, line, pytest):
    program, *options = shlex.split(line, comments=True)
    assert program == "pytest"
    done = subprocess.run([*pytest, *options], cwd=folder, capture_output=True, text=True)
    assert done.returncode == ("# fails" in line), line + done.stdout + done.stderr
    return done.stdout


if __name__ == "__main__":
    print(*follow(Path.cwd(), with_gpu="--gpu" in sys.argv), sep="\n")
