"""A check leaves the process as it found it."""

import random
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import kernbench as kb
from kernbench.accuracy.references import base
from kernbench.support import limits


def state(torch):
    backends = torch.backends
    return {
        "dtype": torch.get_default_dtype(),
        "modes": (torch.is_grad_enabled(), torch.is_inference_mode_enabled()),
        "autocast": torch.is_autocast_enabled("cpu"),
        "watchers": (torch._C._len_torch_dispatch_stack(), torch._C._len_torch_function_stack()),
        "hooks": len(torch.nn.modules.module._global_forward_pre_hooks),
        "libraries": (backends.cudnn.enabled, backends.mkldnn.enabled),
        "attention": (backends.cuda.flash_sdp_enabled(), backends.cuda.math_sdp_enabled()),
        "products": torch.get_float32_matmul_precision(),
        "script": torch._C._get_graph_executor_optimize(),
        "threads": (torch.get_num_threads(), [each["num_threads"] for each in threadpool_info()]),
        "random": (
            torch.get_rng_state().tolist(),
            np.random.get_state()[1].tolist(),
            random.getstate(),
        ),
        "numpy": (np.geterr(), type(np), np.finfo),
        "torch": (type(torch), torch.finfo),
    }


@pytest.fixture
def checks(torch):
    """Checks that need shaking, attention, a recurrence and gradients."""
    t, nn = kb.Tensors.on("cpu").using("torch"), torch.nn
    block = nn.TransformerEncoderLayer(16, 2, 16, dropout=0, batch_first=True).eval()
    return [
        lambda m=module, x=x, **options: kb.check(
            m, x, reference=m, passes=("forward", "backward"), **{"stress": False} | options
        )
        for module, x in [(block, t.normal((2, 4, 16))), (nn.GRU(8, 8), t.normal((3, 2, 8)))]
    ]


@pytest.mark.parametrize("mode", [pytest.param("enable_grad", marks=pytest.mark.slow), "no_grad"])
def test_nothing_is_changed_by_a_pass_a_refusal_or_an_error(torch, checks, mode):
    x = kb.Tensors.on("cpu").using("torch").normal((8, 8))
    with getattr(torch, mode)():
        before = state(torch)
        for check in checks:
            check()
        kb.check(torch.tanh, x, reference=torch.tanh, stress=True)
        with pytest.raises(kb.AccuracyError):
            kb.check(torch.tanh, x, reference=torch.sin, stress=False)
        with pytest.raises(RuntimeError):
            kb.check(torch.tanh, x, reference=lambda x: torch.mm(x, x[0]), stress=False)
        assert state(torch) == before


def test_two_threads_take_turns(torch):
    start, running, before = Barrier(2), [], state(torch)

    def check(seed):
        x = kb.Tensors.on("cpu", seed=seed).using("torch").normal((16, 16))

        def product(x):
            running.append(seed)
            return (x @ x).softmax(-1) * torch.ones(16)

        start.wait(60)
        return kb.check(product, x, reference=product, stress=False).error

    with ThreadPoolExecutor(2) as pool:
        assert all(0 < error < 1e-5 for error in pool.map(check, (1, 2)))
    assert np.count_nonzero(np.diff(running)) == 1
    assert state(torch) == before


def test_the_backends_flags_may_be_frozen(torch, checks, monkeypatch):
    flags = torch.backends.disable_global_flags.__globals__
    monkeypatch.setitem(flags, "__allow_nonbracketed_mutation_flag", True)
    torch.backends.disable_global_flags()
    with pytest.raises(RuntimeError):
        torch.backends.cudnn.enabled = True
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert all(check().status == "ok" for check in checks)
    assert not [each for each in caught if each.category is kb.CheckWarning]


@pytest.mark.parametrize("how", ["torch", "threadpoolctl", "not at all"])
def test_a_reference_keeps_to_the_users_limit_on_threads(torch, monkeypatch, request, how):
    seen, usual = set(), torch.get_num_threads()

    def reference(x):
        seen.add(max(torch.get_num_threads(), *(p["num_threads"] for p in threadpool_info())))
        return x + x

    # Numba cannot be given more threads than this machine has cores.
    monkeypatch.delitem(sys.modules, "numba", raising=False)
    monkeypatch.setattr(limits, "usable_cores", lambda: 3)
    monkeypatch.setattr(base, "_FEWEST_FOR_THREADS", 1)
    request.addfinalizer(lambda: torch.set_num_threads(usual))
    torch.set_num_threads(4)
    with threadpool_limits(4), threadpool_limits(2 if how == "threadpoolctl" else None, "blas"):
        torch.set_num_threads(2 if how == "torch" else 4)
        x = kb.Tensors.on("cpu").using("torch").normal(9)
        kb.check(lambda x: 2 * x, x, reference=reference, stress=False)
    assert max(seen) == (3 if how == "not at all" else 2)


@pytest.mark.slow
def test_a_reference_keeps_to_the_environments_limit_on_threads(bench, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    body = """
        from threadpoolctl import threadpool_info
        def test_it(kerncheck, tensors):
            seen = set()
            def reference(x):
                seen.update(pool["num_threads"] for pool in threadpool_info())
                return x + x
            kerncheck(double, tensors.normal(1 << 20), reference=reference, stress=False)
            assert seen <= {1}
        """
    bench(body, subprocess=True).assert_outcomes(passed=1)
