import json

import pytest

from kernbench import cli


@pytest.fixture
def report(tmp_path, monkeypatch, capsys):
    """Runs `kernbench report` on runs given as JSON. Gives the status, the output and the file."""
    monkeypatch.chdir(tmp_path)

    def report(*runs, to="out.md", options=()):
        names = [f"{index}.json" for index in range(len(runs))]
        for name, run in zip(names, runs, strict=True):
            (tmp_path / name).write_bytes(
                run if isinstance(run, bytes) else json.dumps(run).encode()
            )
        status = cli.main(["report", *names, "-o", to, *options])
        printed = capsys.readouterr()
        return status, printed.out + printed.err, tmp_path / to

    return report
