"""Backward and full passes, backward kernels, and inputs that a kernel destroys."""

import copy

import numpy as np
import pytest

import kernbench as kb

ALL = ("forward", "backward", "full")
QUICK = {"repeat": 3, "warmup": 1}


def silu_with(torch, spoil=lambda dx: dx):
    class Silu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return torch.nn.functional.silu(x)

        @staticmethod
        def backward(ctx, dy):
            x = ctx.saved_tensors[0].float()
            gate = x.sigmoid()
            # In place, as many kernels work.
            return spoil(dy.copy_(dy.float() * gate * (1 + x * (1 - gate))))

    return Silu.apply


def zero_twelve(dx):
    dx[77, 500:] = 0
    return dx


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("which", ["backward", "full"])
def test_every_element_of_a_gradient_is_judged(kerncheck, refused, torch, t, which, dtype):
    x, silu = t.normal((256, 512), dtype=dtype), torch.nn.functional.silu
    kerncheck(silu_with(torch), x, reference=silu, passes=which)
    kerncheck(silu, x, reference=silu_with(torch), passes=which)
    error = refused(
        silu_with(torch, zero_twelve), x, reference=silu, passes=which, saying="the gradient for"
    )
    assert error.worst_index[0] == 77
    assert 8 <= error.wrong_count <= 12


def test_a_numpy_reference_is_differenced(kerncheck, refused, torch, t):
    x, reference = t.normal((256, 512)), lambda x: x / (1 + np.exp(-x))
    numpy_only = kb.Implementation(reference, framework="numpy")
    kerncheck(silu_with(torch), x, reference=numpy_only, passes=ALL)
    refused(
        silu_with(torch, zero_twelve),
        x,
        reference=numpy_only,
        passes="full",
        saying="12 of 131,072",
    )


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_parameters_get_gradients_and_constants_do_not(kerncheck, refused, torch, t, device, dtype):
    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner, self.norm = torch.nn.Linear(32, 32), torch.nn.LayerNorm(32)

        def forward(self, x, scale, index):
            y = self.norm(torch.tanh(self.inner(x)) * scale)[index]
            return y, y.argmax(-1) * 0

    block = Block().to(device.location, getattr(torch, dtype))
    block.norm.bias.requires_grad_(False)
    arguments = (
        t.normal((64, 32), dtype=dtype),
        t.constant(t.normal(32, dtype=dtype)),
        t.integers(40, 0, 64),
    )
    twin = copy.deepcopy(block)
    result = kerncheck(
        {"twin": twin, "function": lambda *a: block(*a)}, *arguments, reference=block, passes=ALL
    )
    assert [tuple(g.shape) for g in result["twin"]["backward"].output] == [
        (64, 32),
        (32, 32),
        (32,),
        (32,),
    ]
    assert all(p.grad is None for p in (*block.parameters(), *twin.parameters()))
    twin.inner.bias.register_hook(lambda gradient: gradient * 1.1)
    refused(
        twin, *arguments, reference=block, passes="backward", saying=r"gradient for inner\.bias"
    )


def test_each_pass_has_a_row_and_only_its_own_work_is_timed(torch, t):
    calls = []

    class Logged(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            calls.append("f")
            return x * 2

        @staticmethod
        def backward(ctx, dy):
            calls.append("b")
            return dy * 2

    x = t.normal(64).requires_grad_()
    result = kb.bench(
        {"mine": Logged.apply, "eager": lambda x: x + x},
        x,
        reference=lambda x: 2 * x,
        passes=ALL,
        **QUICK,
    )
    assert [(row["pass"], row["implementation"]) for row in result.rows] == [
        (p, n) for p in ALL for n in ("mine", "eager")
    ]
    assert len({row["name"] for row in result.rows}) == 6
    assert result.time == result["forward"]["mine"].time == result["mine"]["forward"].time
    assert "bb" not in "".join(calls)
    assert x.grad is None
    assert all(which in str(result) for which in ALL)


@pytest.mark.kernbench(devices=["cpu"])
def test_the_forward_half_is_left_out_of_a_backward_time(torch, t, monkeypatch):
    now = [0]
    monkeypatch.setattr("kernbench.timing.wall.perf_counter_ns", lambda: now[0] * 10**9)

    class Costly(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            now[0] += 5
            return x * 2

        @staticmethod
        def backward(ctx, dy):
            now[0] += 2
            return dy * 2

    result = kb.bench(Costly.apply, t.normal(8), reference=None, passes=ALL, **QUICK)
    assert [round(result[which].time) for which in ALL] == [5, 2, 7]


def test_rows_of_passes_and_of_grad_are_saved(bench, device):
    pytest.importorskip("torch")
    result = bench(
        """
        import torch
        def test_passes(kernbench, tensors):
            x = tensors.using("torch").normal(9)
            kernbench(torch.sin, x, reference=torch.sin, passes=("forward", "full"), flops=9)

        def test_grad(kernbench, tensors):
            x, dy = tensors.normal(9), tensors.normal(9)
            assert kernbench.grad(lambda x, dy: dy * np.cos(x), x, dy, reference=np.sin).time
        """,
        device=device.name,
    )
    records = sorted((r["which_pass"], r["checked"], r["flops"]) for r in result.records.values())
    assert records == [("backward", True, None), ("forward", True, 9), ("full", True, None)]


def test_a_backward_kernel_against_autograd(kerncheck, torch, t):
    a, b, dy = (t.normal((16, 16)) for _ in range(3))
    kerncheck.grad(lambda a, b, dy: (dy @ b.T, a.T @ dy), a, b, dy, reference=torch.matmul)
    kerncheck.grad(lambda a, b, dy: (None, a.T @ dy), a, b, dy, reference=torch.matmul, wrt=b)
    kerncheck.grad(lambda a, b, dy: (dy, None), a, b, dy, reference=lambda a, b: a.clone())
    with pytest.raises(kb.AccuracyError, match="gradient for b are wrong"):
        kerncheck.grad(lambda a, b, dy: (dy @ b.T, None), a, b, dy, reference=torch.matmul)


def test_clobbered_inputs_are_restored_and_not_judged(kerncheck, refused, tensors, device):
    def kernel(x, y):
        y *= x
        return y

    x, y = tensors.normal(50), tensors.normal(50)
    before = device.to_host((x, y))
    refused(kernel, x, y, reference=np.multiply, saying=r"clobbers=\[y\]")
    result = kb.bench(kernel, x, y, reference=np.multiply, clobbers=[y], **QUICK)
    assert np.array_equal(device.to_host(y), before[1])
    assert np.array_equal(device.to_host(result.output), before[0] * before[1])
    with pytest.raises(kb.AccuracyError, match="are wrong"):
        kerncheck(kernel, x, y, reference=np.add, clobbers=[y])


def test_bad_input(kerncheck, torch, tensors, t):
    x = t.normal(8)
    for kernel, given, options, message in [
        (torch.sin, x, {"passes": "backwards"}, "did you mean 'backward'"),
        (torch.sin, x, {"passes": ()}, "passes= is empty"),
        (np.sin, tensors.normal(8), {"passes": "full"}, "PyTorch or JAX can differentiate"),
        (lambda x: x.detach().sin(), x, {"passes": "full"}, "autograd.Function"),
        (torch.sin_, x, {"passes": "full", "outputs": [x]}, "returns its result"),
        (torch.sin, x, {"clobbers": [t.normal(8)]}, "not an array argument"),
    ]:
        with pytest.raises(kb.UsageError, match=message):
            kerncheck(kernel, given, reference=np.sin, **options)


def test_products_that_cancel_exactly_may_be_fused(kerncheck, torch, t):
    def rotate(x, cos, sin):
        first, second = x.chunk(2, -1)
        return x * cos + torch.cat((-second, first), -1) * sin

    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(context, x, cos, sin):
            context.angle = cos, sin
            return rotate(x, 0, sin).addcmul(x, cos)

        @staticmethod
        def backward(context, dy):
            cos, sin = context.angle
            return rotate(dy, 0, -sin).addcmul(dy, cos), None, None

    cos, sin = (t.constant(t.full(64, 0.7, "bfloat16")) for _ in range(2))
    x = t.normal((256, 64), dtype="bfloat16")
    kerncheck(Fused.apply, x, cos, sin, reference=rotate, passes=("forward", "backward"))


def test_a_gradient_that_only_the_reference_passes_on_is_missed(kerncheck, refused, t):
    def whole(x, r):
        return x.add(r), x * r

    def cut(x, r):
        return x.add(r), (x * r).detach()

    args = t.normal((4, 16)), t.normal((4, 16))
    refused(cut, *args, reference=whole, passes=ALL, saying="its output 2 has no gradient")
    refused({"whole": whole, "cut": cut}, *args, reference=whole, passes=ALL, saying="^cut")
    assert kerncheck(cut, *args, reference=cut, passes=ALL).status == "ok"


def test_parameters_that_a_function_as_the_reference_leaves_out_are_mentioned(
    kerncheck, torch, t, device
):
    layer = torch.nn.Linear(8, 8, device=device.location)
    with pytest.warns(kb.CheckWarning, match="neither computed nor checked"):
        kerncheck(layer, t.normal((4, 8)), reference=lambda x: layer(x), passes="backward")


def test_a_kernel_in_place_has_all_passes(kernbench, torch, t):
    x, relu = t.normal((16, 64)), torch.nn.ReLU(inplace=True)
    with pytest.raises(RuntimeError, match="clobbers="):
        kernbench(relu, x, reference=torch.nn.ReLU(), passes="backward")
    result = kb.bench(relu, x, reference=torch.nn.ReLU(), clobbers=[x], passes=ALL, **QUICK)
    assert [part.error for part in result.passes.values()] == [0, 0, 0]
    assert bool((x < 0).any())


@pytest.mark.parametrize("which", ["backward", "full"])
@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_the_outputs_of_a_dict_get_their_gradients_by_key(
    kerncheck, refused, tensors, framework, which
):
    pytest.importorskip(framework)

    def reference(x):
        return {"y": 2 * x, "aux": x * x}

    x = tensors.using(framework).normal(100)
    both = {"same": reference, "reordered": lambda x: {"aux": x * x, "y": 2 * x}}
    kerncheck(both, x, reference=reference, passes=which)
    refused(lambda x: {"aux": 2 * x, "y": x * x}, x, reference=reference, passes=which)
