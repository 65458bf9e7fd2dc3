"""References with PyTorch's operators that take functions."""

from functools import partial

import pytest

import kernbench as kb

DTYPES = ["float32", "bfloat16"]
PASSES = ["forward", "backward"]
GAINS = {"float32": 1.0002, "bfloat16": 1.02}
LENGTH = 32

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")


@pytest.fixture(autouse=True)
def always_widened(recwarn):
    yield
    assert not [str(each.message) for each in recwarn if each.category is kb.CheckWarning]


def gained(fn, dtype):
    return lambda *args: (y := fn(*args)).float().mul(GAINS[dtype]).to(y.dtype)


@pytest.fixture
def flex(torch, monkeypatch):
    module = pytest.importorskip("torch.nn.attention.flex_attention")
    # It refuses gradients on a CPU, though only its compiled kernel lacks them.
    monkeypatch.setattr(module, "_validate_device", lambda *_: None)
    return module


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("which", PASSES)
@pytest.mark.slow
def test_flex_attention_that_closes_over_tensors(
    kerncheck, refused, torch, t, device, flex, which, dtype
):
    at = torch.arange(LENGTH, device=device.location)
    slopes, document = torch.tensor([0.11, 0.03], device=device.location), at // 12

    def visible(b, h, i, j):
        return (document[i] == document[j]) & (i >= j)

    mask = flex.create_block_mask(visible, None, None, LENGTH, LENGTH, device.location)

    def reference(q, k, v, bias):
        def biased(score, b, h, i, j):
            return score + bias[i, j] - slopes[h] * (i - j) + (j - i) / 300

        return flex.flex_attention(q, k, v, biased, mask)

    def kernel(q, k, v, bias, change=lambda bias: bias):
        added = change(bias) - (slopes[:, None, None] + 1 / 300) * (at[:, None] - at)
        added = added.masked_fill(~visible(0, 0, at[:, None], at), -torch.inf)
        weights = (q.float() @ k.float().mT / 4 + added).softmax(-1)
        return weights.to(v.dtype) @ v

    args = [t.normal((1, 2, LENGTH, 16), dtype=dtype) for _ in "qkv"]
    args.append(t.normal((LENGTH, LENGTH), dtype=dtype))
    options = {"reference": reference, "passes": (which,), "stress": False}
    kerncheck(kernel, *args, **options)
    refused(gained(kernel, dtype), *args, **options)
    if which == "backward":
        frozen = partial(kernel, change=lambda bias: bias.detach() + 0 * bias)
        refused(frozen, *args, saying="bias", **options)


def test_the_guard_of_indices_stays_out_of_flex_attention(kerncheck, torch, t, flex, monkeypatch):
    from kernbench.accuracy.references.torch_guards import BoundsGuard
    from kernbench.accuracy.references.torch_reference import TorchReference

    usual = TorchReference._surroundings

    def as_on_a_gpu(self, **options):
        stack = usual(self, **options)
        stack.enter_context(BoundsGuard())
        return stack

    def reference(q, k, v, bias):
        return flex.flex_attention(q, k, v, lambda score, b, h, i, j: score + bias[j])

    def kernel(q, k, v, bias):
        return (q @ k.mT / 4 + bias).softmax(-1) @ v

    monkeypatch.setattr(TorchReference, "_surroundings", as_on_a_gpu)
    args = [*(t.normal((1, 1, LENGTH, 16)) for _ in "qkv"), t.normal(LENGTH)]
    result = kerncheck(kernel, *args, reference=reference, passes=("backward",), stress=False)
    assert result.resolution < 1e-4


def test_what_is_only_traced_is_not_watched(torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    from kernbench.accuracy.references.torch_guards import BoundsGuard

    with BoundsGuard():
        graph = make_fx(lambda x, at: x[at], tracing_mode="fake")(torch.ones(3), torch.tensor([1]))
    assert graph(torch.arange(3.0), torch.tensor([2])).item() == 2


def _cond(torch, x, w):
    return torch.cond(x.sum() > 0, lambda x: (x @ w).tanh(), lambda x: (x @ w).sin(), (x,))


def _cond_plainly(torch, x, w):
    return (x @ w).tanh() if x.sum() > 0 else (x @ w).sin()


def _while_loop(torch, x, w):
    step = lambda i, x: (i + 1, (x @ w).tanh())  # noqa: E731
    return torch.while_loop(lambda i, x: i < 3, step, (torch.tensor(0), x))[1]


def _scan(torch, x, w):
    from torch._higher_order_ops.scan import scan

    step = lambda x, _: ((x @ w).tanh(), x.sum())  # noqa: E731
    return scan(step, x, x.new_zeros(3))[0]


def _checkpoint(torch, x, w, reentrant=False):
    from torch.utils.checkpoint import checkpoint

    return checkpoint(partial(_thrice, torch), x, w, use_reentrant=reentrant)


def _vmap(torch, x, w):
    one = torch.ones(32, dtype=torch.bfloat16, device=x.device)
    return torch.vmap(lambda row: _thrice(torch, row * one, w))(x)


def _thrice(torch, x, w):
    for _ in range(3):
        x = (x @ w).tanh()
    return x


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("which", PASSES)
@pytest.mark.parametrize("formula", [_cond, _while_loop, _scan, _checkpoint, _vmap])
@pytest.mark.slow
def test_control_flow(kerncheck, refused, torch, t, formula, which, dtype):
    kernel = partial(_cond_plainly if formula is _cond else _thrice, torch)
    args = t.normal((32, 32), mean=0.3, dtype=dtype), t.normal((32, 32), std=0.15, dtype=dtype)
    options = {"reference": partial(formula, torch), "passes": (which,), "stress": False}
    kerncheck(kernel, *args, **options)
    refused(gained(kernel, dtype), *args, **options)
