"""`--kernbench-count`, and the verdicts that rest on counts."""

import json
import shutil

import pytest

from kernbench.regression import counted
from kernbench.timing.counting import dumps

DUMP = """events: Ir Dr Dw I1mr D1mr D1mw ILmr DLmr DLmw
ob=/usr/lib/libfast.so.1
fn=outer'2
0 10 4
cfn=inner
calls=3 0
0 900 7 7 0 5
fn=0x0000000000001234
0 900 7 7 0 5
fn=_int_malloc
0 77
ob=???
fn=0x00000000aaaa
0 90
totals: 1000 11 7 0 5
"""
SUITE = """
def test_work(kernbench, tensors):
    def kernel(x):
        for _ in range({steps}):
            y = np.exp(x)
        return y
    kernbench(kernel, tensors.normal(1000), reference=np.exp)

def test_locality(kernbench, tensors):
    order = tensors.constant(np.arange(1 << 16).reshape(256, 256).transpose({axes}).ravel())
    kernbench(np.take, tensors.normal(1 << 16), order, reference=np.take)

def test_in_place(kernbench, tensors):
    x = tensors.normal(5000)
    kernbench(lambda x: np.negative(x, x), x, reference=np.negative, outputs=[x])

def test_beyond_valgrind(kernbench, tensors):
    import os, signal
    if "valgrind" in os.environ.get("LD_PRELOAD", ""):
        os.kill(os.getpid(), signal.SIGILL)
    kernbench(double, tensors.normal(9), reference=double)
"""


def counts(instructions, misses=0):
    figures = {"instructions": instructions, "misses": misses, "last_level_misses": 0}
    return figures | {"cycles": instructions + 5 * misses, "functions": {"exp": instructions - 9}}


def test_a_dump_counts_each_instruction_once():
    found = dumps.parse(DUMP)
    assert found.functions == {"outer": 10, "code in libfast": 900, "code compiled at run time": 90}
    assert (found.events["Ir"], found.events["D1mr"], dumps.instructions(DUMP)) == (1000, 5, 1000)


@pytest.mark.parametrize("search", [0, 48])
def test_a_collision_in_a_table_of_addresses_is_not_counted(search):
    calling = "fn=add\n0 100\ncfn={name}\ncalls=1 0\n0 {whole}\nfn={name}\n0 7\n"
    lookup = calling.format(name="PyContextVar_Get", whole=7 + search)
    comparing = (
        f"cfn=PyObject_RichCompare\ncalls=1 0\n0 {search}\nfn=PyObject_RichCompare\n0 {search}"
    )
    assert dumps.parse(f"events: Ir\n{lookup}{comparing}").events["Ir"] == 100


@pytest.mark.parametrize(
    ("new", "verdict", "note"),
    [
        (counts(100_100, 10_000), "same", ""),
        (counts(102_000, 10_000), "slower", "instructions grew in exp (+2,000)"),
        (counts(100_000, 11_000), "same", ""),
        (counts(100_000, 40_000), "slower", "the cache misses were 10,000 and 0, and are 40,000"),
        (counts(105_000, 100), "faster", "estimated cycles"),
    ],
)
def test_verdicts(new, verdict, note):
    found = counted.verdict("row", counts(100_000, 10_000), new, 0.01)
    assert (found.verdict, note in found.note) == (verdict, True)


def test_without_valgrind_nothing_runs(bench, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = bench("def test_it(kernbench): assert False", "--kernbench-count")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*apt-get install valgrind*"])


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs Valgrind")
def test_two_percent_and_a_loss_of_locality_fail_the_gate(bench, pytester):
    options = {"subprocess": True, "timeout": 600}
    before = bench(
        SUITE.format(steps=50, axes=(0, 1)), "--kernbench-count", "--benchmark-save=a", **options
    )
    assert (
        "SIGILL; it may need AVX-512" in before.records["test_beyond_valgrind[cpu]"]["warnings"][-1]
    )
    gate = (
        "--kernbench-count",
        "--kernbench-gate",
        "--benchmark-compare",
        "--kernbench-threshold=1%",
    )
    after = bench(
        SUITE.format(steps=51, axes=(1, 0)), *gate, "--kernbench-verdicts=v.json", **options
    )
    verdicts = json.loads((pytester.path / "v.json").read_text())["verdicts"]
    found = {v["name"].partition("::test_")[2]: v for v in verdicts if v["clock"] == "counts"}
    assert (after.ret, {name: v["verdict"] for name, v in found.items()}) == (
        1,
        {"work[cpu]": "slower", "locality[cpu]": "slower", "in_place[cpu]": "same"},
    )
    assert found["work[cpu]"]["change"] == pytest.approx(0.02, abs=0.002)
    assert "instructions grew in" in found["work[cpu]"]["note"]


LIBRARIES = """
import ctypes, subprocess, numba, torch, kernbench as kb
pytestmark = pytest.mark.parametrize("steps", [50, 51])
SOURCE = b'''
void twice(const float *x, volatile float *y, int steps) {
    while (steps--) for (int i = 0; i < 1000; i++) y[i] = 2 * x[i];
}'''

def test_numba(kernbench, tensors, steps):
    @numba.njit
    def kernel(x):
        out = np.empty_like(x)
        for _ in range(steps):
            for i in range(len(x)):
                out[i] = np.exp(x[i])
        return out
    kernbench(kernel, tensors.normal(1000), reference=np.exp)

def test_torch(kernbench, tensors, steps):
    def kernel(x):
        # Allocated once, since what an aligned allocation counts depends on the heap.
        y = torch.empty_like(x)
        for _ in range(steps):
            torch.exp(x, out=y)
        return y
    kernbench(kernel, tensors.using("torch").normal(1000), reference=np.exp)

def test_c(kernbench, tensors, tmp_path, steps):
    command = ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "twice.so"]
    subprocess.run(command, input=SOURCE, check=True)
    library = ctypes.CDLL(str(tmp_path / "twice.so"))
    twice = kb.native(library.twice, signature="void(const float*, float*, int)")
    kernbench(twice, tensors.normal(1000), tensors.empty(1000), steps, reference=lambda x, _: 2 * x)
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs Valgrind")
def test_numba_c_and_pytorch_are_counted(bench):
    pytest.importorskip("torch")
    run = bench(LIBRARIES, "--kernbench-count", subprocess=True, timeout=900)
    for name in ("numba", "torch", "c"):
        fewer, more = (run.records[f"test_{name}[{n}-cpu]"]["counts"] for n in (50, 51))
        assert more["instructions"] / fewer["instructions"] == pytest.approx(1.02, abs=0.003), name


def test_a_function_that_was_too_small_to_list_is_not_charged_with_all_its_count():
    old = counts(100_000) | {"functions": {"exp": 50_000, "copy": 9000}}
    new = counts(110_000) | {"functions": {"exp": 59_600, "allocate": 9100}}
    assert counted.verdict("row", old, new, 0.01).note == "instructions grew in exp (+9,600)"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs Valgrind")
def test_the_time_limit_does_not_cover_counting(bench):
    body = """
    def test_it(kernbench):
        import os
        time.sleep(10 * ("valgrind" in os.environ.get("LD_PRELOAD", "")))
        kernbench(int, reference=None)
    """
    result = bench(
        body, "--kernbench-count", "--kernbench-timeout=10", subprocess=True, timeout=600
    )
    assert result.records["test_it[cpu]"]["counts"]


ELSEWHERE = """
import concurrent.futures as futures, jax
def work():
    return sum(range(20_000))

@pytest.mark.parametrize("pool", ["ThreadPoolExecutor", "ProcessPoolExecutor"])
def test_pool(kernbench, pool):
    with getattr(futures, pool)(1) as workers:
        kernbench(lambda: workers.submit(work).result(), reference=None)

def test_idle_pools(kernbench):
    with futures.ThreadPoolExecutor(1) as threads, futures.ProcessPoolExecutor(1) as processes:
        threads.submit(work).result(), processes.submit(work).result()
        kernbench(work, reference=None)

def test_jax(kernbench, tensors):
    kernbench(jax.jit(lambda x: x @ x), tensors.using("jax").normal((128, 128)), reference=None)
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs Valgrind")
def test_work_that_leaves_the_thread_is_not_counted(bench):
    pytest.importorskip("jax")
    records = bench(ELSEWHERE, "--kernbench-count", subprocess=True, timeout=900).records
    causes = [(record["uncounted"] or "").partition(",")[0] for record in records.values()]
    threads, processes = "it works on other threads", "it works in other processes"
    assert causes in ([threads, cause, "", threads] for cause in (threads, processes))
    assert [bool(record["counts"]) for record in records.values()] == [False, False, True, False]
