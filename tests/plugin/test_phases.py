"""What the kernel sees while it is warmed up and timed, however long that takes."""

import pytest


@pytest.mark.parametrize(("warmup", "repeat"), [(0, 1), (10, 3000), (7, 101)])
def test_exact_counts(bench, warmup, repeat):
    body = f"""
    def test_it(kernbench):
        calls = []
        kernbench(lambda: calls.append(1), reference=None)
        # Without a reference: two calls before the warm-up, and one for the result.
        assert len(calls) == 2 + {warmup} + {repeat} + 1
    """
    result = bench(body, f"--kernbench-warmup={warmup}", f"--kernbench-repeat={repeat}")
    result.assert_outcomes(passed=1)
    stats = result.rows["test_it[cpu]"]["stats"]
    assert stats["rounds"] * stats["iterations"] == repeat


def test_a_slow_kernel_is_called_a_handful_of_times(bench):
    body = """
    def test_it(kernbench, tensors):
        calls = []
        def slow(x):
            calls.append(time.sleep(0.06))
            return 2 * x
        kernbench(slow, tensors.normal(3), reference=double, stress=False)
        assert len(calls) == 3 + 5 + 1
    """
    bench(body).assert_outcomes(passed=1)


def test_the_first_call_is_reported_apart(bench):
    body = """
    def test_it(kernbench):
        compiled = []
        kernbench(lambda: compiled or compiled.append(time.sleep(0.2)), reference=None)
    """
    result = bench(body)
    assert result.records["test_it[cpu]"]["first_call"] >= 0.2
    assert result.records["test_it[cpu]"]["warmup_calls"] > 0


@pytest.mark.parametrize(
    ("size", "how", "restored"),
    [
        (8, "kernel", "64 copies"),
        (1000, "kernel", "4 copies"),
        (100_000, "kernel", "singly"),
        (8, "kb.Implementation(prepare=lambda x, y: lambda: kernel(x, y))", "singly"),
        (8, "lambda *_: kernel(x, x)", "singly"),
    ],
)
def test_an_in_place_kernel_only_ever_sees_restored_inputs(bench, size, how, restored):
    body = f"""
    def test_it(kernbench, tensors):
        def kernel(x, y):
            assert x is y and x.max() < 2
            x *= 3
        x = tensors.uniform({size}, 1, 2)
        kernbench({how}, x, x, reference=lambda x, _: 3 * x, outputs=[x])
    """
    result = bench(body)
    result.assert_outcomes(passed=1)
    assert result.records["test_it[cpu]"]["restored"] == restored


def test_threads_and_garbage_collection_are_fixed_and_restored(bench):
    body = """
    import gc
    from threadpoolctl import ThreadpoolController
    def test_it(kernbench):
        pools, seen = ThreadpoolController().select(user_api="blas").lib_controllers, set()
        threads = lambda: tuple(pool.num_threads for pool in pools)
        before = threads()
        kernbench(lambda: seen.add((threads(), gc.isenabled())), reference=None)
        assert {count for count, _ in seen} == {(WANTED,) * len(pools)}
        assert {collecting for _, collecting in seen} == {True, False}
        assert threads() == before and gc.isenabled()
    """
    bench(body.replace("WANTED", "1")).assert_outcomes(passed=1)
    bench(body.replace("WANTED", "3"), "--kernbench-threads=3").assert_outcomes(passed=1)


def test_cold_rows_are_single_calls_placed_against_memory(bench):
    body = """
    @pytest.mark.parametrize("cache", ["warm", None])
    def test_it(kernbench, tensors, cache):
        kernbench(double, tensors.normal(100), reference=double, cache=cache)
    """
    result = bench(body, "--kernbench-cache=cold")
    warm, cold = result.records.values()
    assert warm["roofline"].items() >= {"bound": None, "fraction": None, "in_cache": True}.items()
    assert (cold["cache"], cold["roofline"]["bound"]) == ("cold", "memory")
    assert result.rows["test_it[None-cpu]"]["stats"]["iterations"] == 1


def test_implementations_are_timed_in_turns(bench):
    body = """
    def test_it(kernbench):
        order = []
        def named(name):
            return lambda: (order.append(name), time.sleep(0.005))
        kernbench({"a": named("a"), "b": named("b")}, reference=None)
        # In any order, two rounds have one such change; the untimed calls add only three.
        assert "".join(order).count("ab") >= 10
    """
    bench(body, "--benchmark-min-rounds=20").assert_outcomes(passed=1)


def test_jax_results_are_waited_for_in_every_timed_call(bench):
    pytest.importorskip("jax")
    body = """
    import jax
    def test_it(kernbench, tensors):
        results = []
        def kernel(x):
            assert all(result.is_ready() for result in results)
            results[:] = [x @ x]
            return results[0]
        kernbench(kernel, tensors.using("jax").normal((300, 300)), reference=lambda x: x @ x)
    """
    bench(body, "--kernbench-repeat=30").assert_outcomes(passed=1)
