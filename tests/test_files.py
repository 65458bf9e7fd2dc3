"""Reading text, and the files that may be written over."""

import pytest

from kernbench import UsageError
from kernbench.support import files

TEXT = "# Größe: 5 µs\nsoftmax:\n  axes: {n: [8, 1000]}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_text_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "suite.yaml").write_bytes(TEXT.encode(encoding))
    assert files.read_text(tmp_path / "suite.yaml", "suite file") == TEXT


@pytest.mark.parametrize(
    "text", ["k: {axes: {n: 1}} # 矩阵乘法\n", "k:\n  axes:\n    a: [\u22123, 1]\n"]
)
def test_short_utf_8_is_not_taken_for_a_code_page(tmp_path, text):
    (tmp_path / "suite.yaml").write_bytes(text.encode())
    assert files.read_text(tmp_path / "suite.yaml", "suite file") == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32-be", "cp1252"])
def test_a_saved_run_is_never_a_destination(tmp_path, encoding):
    path = tmp_path / "out.json"
    path.write_bytes(('\n{"machine_info": {"node": "' + "é" * 5000 + '"}}').encode(encoding))
    with pytest.raises(UsageError, match="is a saved run"):
        files.require_destination(path, [".json"])
    path.write_bytes('{"verdicts": []}'.encode(encoding))
    files.require_destination(path, [".json"])
