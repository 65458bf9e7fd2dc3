"""Kernels that change their arguments, the objects among those, or a module's buffers."""

import copy
from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

on_cpu = pytest.mark.kernbench(devices=["cpu"])


def attend_and_append(q, k, cache, at, gain=1, shift=0):
    cache[at + shift] = k
    return gain * (cache[: at + 1] * q).sum(-1)


class TestACache:
    @pytest.fixture
    def given(self, tensors):
        return tensors.normal(16), tensors.normal(16), tensors.normal((8, 16)), 5

    @pytest.mark.parametrize("is_named", [False, True])
    def test_both_the_result_and_the_cache_are_judged(self, kerncheck, refused, given, is_named):
        options = {"reference": attend_and_append, "outputs": [given[2]] if is_named else None}
        refused(lambda *a: attend_and_append(*a, gain=2), *given, **options)

        def misplaced(q, k, cache, at):
            result = attend_and_append(q, k, cache.copy(), at)
            cache[at + 1] = k
            return result

        refused(misplaced, *given, **options, saying="of what it left in cache are wrong")
        kerncheck(attend_and_append, *given, **options)
        assert (given[2][5] == given[1]).all()

    def test_a_pure_reference_returns_the_result_and_then_the_cache(
        self, kerncheck, refused, given
    ):
        def reference(q, k, cache, at):
            changed = cache.copy()
            return attend_and_append(q, k, changed, at), changed

        options = {"outputs": [given[2]], "reference": reference}
        refused(lambda *a: attend_and_append(*a, gain=2), *given, **options)
        options["reference"] = lambda *a: reference(*a)[1]
        refused(attend_and_append, *given, **options, saying="nothing would judge the rest")
        kerncheck(attend_and_append, *given, outputs=[given[2]], reference=reference)

    def test_one_side_alone_may_not_change_it(self, kerncheck, refused, given):
        def pure(q, k, cache, at):
            return attend_and_append(q, k, cache.copy(), at)

        for kernel, reference in ((pure, attend_and_append), (attend_and_append, pure)):
            refused(kernel, *given, reference=reference, saying=r"(?s)outputs=\[.*clobbers=\[")
            kerncheck(kernel, *given, reference=reference, clobbers=[given[2]])


@pytest.mark.parametrize("status", [None, 0, "done"])
def test_what_is_no_result_may_be_returned_beside_outputs(kerncheck, tensors, status):
    def kernel(x, y):
        y[...] = 2 * x
        return status, y[::2]

    assert (
        kerncheck(kernel, tensors.normal(9), tensors.empty(9), reference=lambda x: 2 * x).error == 0
    )


def momentum_step(weights, gradient, velocity, decay=0.9, is_kept=True):
    new = decay * velocity + gradient
    weights -= 0.01 * new
    if is_kept:
        velocity[...] = new


@pytest.mark.parametrize("framework", ["numpy", "torch"])
class TestAnOptimizer:
    @pytest.fixture
    def given(self, tensors, framework):
        if framework == "torch":
            tensors = tensors.using(pytest.importorskip("torch").__name__)
        return [tensors.normal((16, 32)) for _ in range(3)]

    def test_it_needs_no_wrapper(self, kernbench, tensors, given):
        weights, gradient, velocity = (tensors.device.to_host(each).copy() for each in given)
        kernbench(momentum_step, *given, reference=momentum_step)
        momentum_step(weights, gradient, velocity)
        assert np.allclose(tensors.device.to_host(given[0]), weights, atol=1e-6)

    def test_its_mistakes(self, refused, given):
        options = {"reference": momentum_step}
        refused(lambda *a: momentum_step(*a, decay=0.89), *given, **options)
        forgetful = refused(
            lambda w, g, v: momentum_step(w, g, v, is_kept=False), *given, **options
        )
        assert "only the reference changes v;" in str(forgetful)
        refused(lambda *a: momentum_step(*a) or a[1] * 2, *given, **options, saying="nothing would")


class TestBuffers:
    @pytest.fixture
    def norm(self, torch, device):
        return torch.nn.BatchNorm1d(12).to(device.location)

    def test_they_are_judged_and_put_back(self, kernbench, refused, torch, t, norm):
        kernel, x = copy.deepcopy(norm), t.normal((40, 12))
        kernbench(torch.nn.Sequential(kernel), x, reference=norm)
        assert int(kernel.num_batches_tracked) == int(norm.num_batches_tracked) == 0
        kernel.momentum = 0.2
        refused(kernel, x, reference=norm, saying="what it left in self.running_mean are wrong")

    def test_a_function_may_call_the_references_module(self, kerncheck, t, norm):
        kerncheck(lambda x: norm(x), t.normal((40, 12)), reference=norm)
        assert not norm.running_mean.any()

    def test_a_function_that_keeps_no_statistics(self, kerncheck, refused, torch, t, norm):
        def kernel(x):
            return torch.nn.functional.batch_norm(x, None, None, norm.weight, norm.bias, True)

        x = t.normal((40, 12))
        refused(kernel, x, reference=norm, saying="only the reference changes self.running_mean")
        kerncheck(kernel, x, reference=norm, clobbers=[*norm.buffers()])

    def test_a_kernel_that_changes_what_the_reference_keeps(self, refused, t, norm):
        kernel = copy.deepcopy(norm.eval())
        kernel.register_forward_hook(lambda own, *_: own.running_var.mul_(2).sum() and None)
        refused(kernel, t.normal((40, 12)), reference=norm, saying="it changed self.running_var")

    def test_a_buffer_that_is_returned(self, kerncheck, refused, torch, t, device):
        class Reusing(torch.nn.Module):
            def __init__(self, gain):
                super().__init__()
                self.gain, self.room = gain, torch.nn.Buffer(torch.zeros(3, 7))

            def forward(self, x):
                return torch.mul(x, self.gain, out=self.room)[1:]

        x, options = t.normal((3, 7)), {"reference": lambda x: 3 * x[1:]}
        result = kerncheck(Reusing(3).to(device.location), x, **options)
        assert torch.equal(result.output, 3 * x[1:])
        refused(Reusing(2).to(device.location), x, **options)


class Window:
    def __init__(self, *rows):
        self.rows, self.seen = list(rows), len(rows)


def slide(x, window, counts=True, gain=1):
    window.rows.append(gain * x)
    window.seen += counts
    return x + sum(window.rows[:-1])


@on_cpu
class TestObjects:
    @pytest.mark.parametrize("held", [0, 2])
    def test_each_call_gets_it_as_it_came(self, kernbench, tensors, held):
        window, lengths = Window(*(tensors.normal(9) for _ in range(held))), set()
        rows = list(window.rows)

        def kernel(x, window):
            lengths.add(len(window.rows))
            return slide(x, window)

        kernbench(kernel, tensors.normal(9), window, reference=slide)
        assert lengths == {held}
        assert window.seen == len(window.rows) == held
        assert all(now is before for now, before in zip(window.rows, rows, strict=True))

    @pytest.mark.parametrize(
        ("mistake", "label"),
        [({"gain": 2}, r"window.rows\[1\]"), ({"counts": False}, "window.seen")],
    )
    def test_what_is_left_in_it_is_judged(self, refused, tensors, mistake, label):
        window = Window(tensors.normal(9))
        kernel = lambda x, window: slide(x, window, **mistake)  # noqa: E731
        refused(kernel, tensors.normal(9), window, reference=slide, saying=f"left in {label} are")
        assert window.seen == len(window.rows) == 1

    def test_a_kernels_own_notes_in_it(self, kerncheck, refused, tensors):
        def kernel(x, plan):
            plan.latest = x + 1
            return x * plan.gains

        x, plan = tensors.normal(9), SimpleNamespace(gains=tensors.normal(9))
        options = {"reference": lambda x, plan: x * plan.gains}
        refused(kernel, x, plan, **options, saying="it changed plan.latest")
        assert (
            "plan.gains" in kerncheck(kernel, x, plan, clobbers=[plan], **options).stress["fixed"]
        )
        assert list(vars(plan)) == ["gains"]

    def test_one_without_arrays_is_left_to_the_test(self, kerncheck, tensors):
        def kernel(x, log):
            log.calls += 1
            return -x

        log = SimpleNamespace(calls=0)
        kerncheck(kernel, tensors.normal(9), log, reference=lambda x, _: -x)
        assert log.calls > 2


@dataclass(slots=True)
class Ring:
    rows: object
    at: int


def write_ring(x, ring, gain=1):
    ring.rows[ring.at] = gain * x
    ring.at += 1
    return -x


def append(x, rows, gain=1):
    rows.append(gain * x)
    return -x


@on_cpu
def test_other_containers(kerncheck, refused, tensors):
    x, ring, rows = tensors.normal(5), Ring(tensors.normal((4, 5)), 1), deque([np.ones(5, "f4")], 3)
    before = ring.rows.copy()
    for step, held in ((write_ring, ring), (append, rows)):
        kerncheck(step, x, held, reference=step)
        refused(lambda *a, step=step: step(*a, gain=2), x, held, reference=step)
    assert (len(rows), ring.at) == (1, 1)
    assert (ring.rows == before).all()


@pytest.mark.parametrize("is_registered", [False, True])
def test_a_cache_in_any_module(kerncheck, refused, torch, t, is_registered):
    class Store(torch.nn.Module):
        def __init__(self, at):
            super().__init__()
            rows = torch.zeros(4, 5, device=t.device.location)
            self.at, self.rows = at, torch.nn.Buffer(rows) if is_registered else rows

        def forward(self, x, shift=0):
            self.rows[self.at + shift] = x
            return -x

    x, store = t.normal(5), Store(1)
    kerncheck(Store(1), x, reference=store)
    refused(Store(2), x, reference=store, saying="left in self.rows are wrong")
    kerncheck(lambda x, own: own(x), x, store, reference=lambda x, own: own(x))
    refused(lambda x, own: own(x, 1), x, store, reference=lambda x, own: own(x), saying="own.rows")
    assert not store.rows.any()


def test_a_count_beside_outputs(kerncheck, refused, tensors):
    def kernel(x, y, least=0):
        y[...] = 2 * x
        return int((x > least).sum())

    arrays, options = (
        (tensors.normal(99), tensors.empty(99)),
        {"reference": lambda x: (int((x > 0).sum()), 2 * x)},
    )
    kerncheck(kernel, *arrays, **options)
    refused(lambda x, y: kernel(x, y, 0.5), *arrays, **options)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("phase", ["prefill", "prefill into a cache", "decode"])
def test_a_language_model_against_its_patched_copy(kernbench, refused, torch, t, phase, dtype):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 64, "intermediate_size": 96, "vocab_size": 200}
    config = transformers.LlamaConfig(num_hidden_layers=2, num_attention_heads=4, **sizes)
    model = (
        transformers.LlamaForCausalLM(config).to(t.device.location, getattr(torch, dtype)).eval()
    )
    given = {"input_ids": t.integers((2, 1 if phase == "decode" else 12), 0, 200)}
    if phase != "prefill":
        given["past_key_values"] = cache = transformers.DynamicCache(config=config)
    if phase == "decode":
        with torch.no_grad():
            model(t.integers((2, 12), 0, 200), past_key_values=cache)

    def patched(eps):
        other = copy.deepcopy(model)
        norm = other.model.layers[1].input_layernorm
        norm.forward = lambda x: torch.nn.functional.rms_norm(x, (64,), norm.weight, eps)
        return other

    result = kernbench(patched(config.rms_norm_eps), kwargs=given, reference=model)
    assert result.output.past_key_values.get_seq_length() == 12 + (phase == "decode")
    refused(patched(1e-3), kwargs=given, reference=model)
    if phase != "prefill":
        assert cache.get_seq_length() == 12 * (phase == "decode")
    if phase == "decode":
        assert cache.layers[0].keys.dtype == getattr(torch, dtype)
