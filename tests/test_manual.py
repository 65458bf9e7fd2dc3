"""The README and the manual say what the product does."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from kernbench.config import options

ROOT = Path(__file__).parent.parent
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}


def samples(name, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[ROOT / name], re.DOTALL)


def test_the_python_samples_run(bench, pytester):
    """A page's samples are one module. In a process apart, as one adds to a built-in kernel."""
    pytester.makefile(".yaml", suite=samples("docs/reference.md", "yaml")[0])
    modules = {f"test_{path.stem}": "\n".join(samples(path, "python")) for path in PAGES}
    pytester.makeconftest(modules.pop("test_devices"))
    pytester.makepyfile(**{name: code for name, code in modules.items() if code})
    chosen = "(not simulator or README)" + ("" if find_spec("torch") else " and not test_relu")
    result = bench(
        None, "--kernbench-level=quick", "-k", chosen, subprocess=True, device="cpu,simulator"
    )
    assert result.ret == 0
    rows = {"test_gelu[cpu][mine]", "test_gelu[simulator][mine]", "test_sigmoid[cpu][mine]"}
    assert rows <= result.rows.keys()


@pytest.mark.kernbench(devices=["cuda"])
def test_the_sample_of_streams_runs(bench, device):
    result = bench(samples("docs/streams.md", "python")[0], subprocess=True, device="cuda")
    assert [record["streams"] for record in result.records.values()] == ["exec+io"]


def test_the_reference_lists_each_option_and_no_page_invents_one():
    real = set(options.OF_PYTEST)
    table = PAGES[ROOT / "docs/reference.md"].split("\n\n")[2]
    first_cells = " ".join(line.split("|")[1] for line in table.splitlines()[2:])
    assert set(re.findall(r"`([a-z-]+)", first_cells)) == real
    assert set(re.findall(r"--kernbench-([a-z-]+)", " ".join(PAGES.values()))) <= real


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", PAGES[target], re.MULTILINE)
            assert heading in [title.lower().replace("`", "").replace(" ", "-") for title in titles]
