"""PyTorch references in the forms in which people have them."""

import copy
import warnings
from functools import partial

import pytest

import kernbench as kb

GAINS = {"float32": 1.0002, "bfloat16": 1.02}
each_dtype = pytest.mark.parametrize(
    "dtype", ["float32", pytest.param("bfloat16", marks=pytest.mark.slow)]
)
each_pass = pytest.mark.parametrize("which", ["forward", "backward"])


@pytest.fixture
def judged(kerncheck, refused):
    """Passes a kernel and refuses it with a small gain. Gives the words of the warnings."""

    def check(kernel, *args, reference, dtype, which="forward", **options):
        options |= {"reference": reference, "passes": (which,), "stress": False}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", kb.CheckWarning)
            kerncheck(kernel, *args, **options)
        refused(
            lambda *a: (y := kernel(*a)).float().mul(GAINS[dtype]).to(y.dtype), *args, **options
        )
        return " ".join(str(each.message) for each in caught if each.category is kb.CheckWarning)

    return check


@pytest.fixture(scope="module")
def operators():
    """Custom operators for x * sigmoid(x * w), by what they do with float64."""
    torch = pytest.importorskip("torch")

    def wide(x, w):
        return x * (x * w).sigmoid()

    def narrowing(x, w):
        return wide(x.float(), w.float()).to(x.dtype)

    def float32(x, w):
        return wide(x.float(), w.float())

    def refusing(x, w):
        if x.dtype == torch.float64:
            raise TypeError("no kernel for float64")
        return narrowing(x, w)

    def backward(context, dy):
        x, w = context.saved_tensors
        gate = (x * w).sigmoid()
        inner = dy * x * gate * (1 - gate)
        return dy * gate + inner * w, inner * x

    made = {}
    for fn in (wide, narrowing, float32, refusing):
        name, schema = f"reference_forms::{fn.__name__}", "(Tensor x, Tensor w) -> Tensor"
        made[fn.__name__] = op = torch.library.custom_op(name, fn, mutates_args=(), schema=schema)
        op.register_autograd(
            backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs)
        )
    return made


@each_dtype
@each_pass
@pytest.mark.parametrize("name", ["wide", "narrowing", "float32", "refusing"])
def test_a_custom_operator(judged, t, operators, name, which, dtype):
    def kernel(x, w):
        y = x.float() / (1 + (-x.float() * w.float()).exp())
        return y if name == "float32" else y.to(x.dtype)

    args = [t.uniform((16, 64), -1, 1, dtype) for _ in "xw"]
    said = judged(kernel, *args, reference=operators[name], which=which, dtype=dtype)
    assert ("could not be widened" in said) == (name != "wide")


def _model(torch, device, dtype="float32"):
    nn = torch.nn
    layers = nn.Linear(32, 48), nn.LayerNorm(48), nn.GELU(), nn.Linear(48, 32)
    return nn.Sequential(*layers).to(device.location, getattr(torch, dtype))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@each_dtype
@each_pass
@pytest.mark.parametrize(
    "form",
    [
        "script",
        *(pytest.param(f, marks=pytest.mark.slow) for f in ("trace", "compile", "export", "fx")),
    ],
)
def test_a_module_that_has_been_converted(judged, kerncheck, torch, t, device, form, which, dtype):
    model, x = _model(torch, device, dtype), t.normal((24, 32), dtype=dtype)
    reference = {
        "script": torch.jit.script,
        "trace": lambda model: torch.jit.trace(model, x),
        "compile": partial(torch.compile, backend="aot_eager"),
        "export": lambda model: torch.export.export(model, (x,)).module(),
        "fx": torch.fx.symbolic_trace,
    }[form](model)
    before = reference(x)
    assert not judged(model, x, reference=reference, which=which, dtype=dtype)
    assert torch.equal(reference(x), before)
    kerncheck(copy.deepcopy(model), x, reference=reference, passes=(which,), stress=False)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@each_dtype
@each_pass
@pytest.mark.parametrize("casts", [False, True])
def test_a_scripted_function(judged, torch, t, casts, which, dtype):
    def plain(x):
        return x * (x * x).mean(-1, keepdim=True).rsqrt()

    def casting(x):
        h = x.float()
        return (h * (h * h).mean(-1, keepdim=True).rsqrt()).to(x.dtype)

    reference, x = torch.jit.script(casting if casts else plain), t.normal((16, 64), dtype=dtype)
    kernel = lambda x: torch.nn.functional.rms_norm(x, (64,), eps=0)  # noqa: E731
    assert not judged(kernel, x, reference=reference, which=which, dtype=dtype)


@pytest.mark.parametrize("which", ["backward", pytest.param("forward", marks=pytest.mark.slow)])
@pytest.mark.parametrize("where", ["outside", "inside"])
def test_autocast(judged, torch, t, device, where, which):
    model, x = _model(torch, device), t.normal((64, 32))
    autocast = partial(torch.autocast, device.kind, torch.bfloat16)
    if where == "inside":
        model.forward = autocast()(model.forward)
    with autocast(enabled=where == "outside"):
        assert not judged(model, x, reference=model, which=which, dtype="bfloat16")
        assert torch.is_autocast_enabled(device.kind) == (where == "outside")


@each_dtype
@pytest.mark.parametrize("in_place", [False, True])
def test_a_view_of_bits(kerncheck, refused, torch, t, in_place, dtype):
    whole = torch.int32 if dtype == "float32" else torch.int16

    def cut(x, bits=3):
        if not in_place:
            return (x.view(whole) >> bits << bits).view(x.dtype)
        y = x.clone()
        y.view(whole).bitwise_and_(-(1 << bits))
        return y

    x = t.normal((16, 64), dtype=dtype)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert kerncheck(cut, x, reference=cut, stress=False).error == 0
    assert sum(each.category is kb.CheckWarning for each in caught) == in_place
    refused(partial(cut, bits=8 if dtype == "float32" else 5), x, reference=cut, stress=False)


@each_dtype
@each_pass
@pytest.mark.parametrize("draw", ["generator", "like", "dropout", "in_place", "integers"])
@pytest.mark.slow
def test_seeded_random_numbers(judged, refused, torch, t, draw, which, dtype):
    def noisy(x, seed=5):
        generator = torch.Generator(x.device).manual_seed(seed)
        if draw == "generator":
            return x * torch.randn(x.shape, generator=generator, device=x.device).to(x.dtype)
        if draw == "in_place":
            return x * torch.empty_like(x).uniform_(1, 2, generator=generator)
        if draw == "integers":
            return x * torch.randint(1, 5, x.shape, generator=generator, device=x.device)
        torch.manual_seed(seed)
        return x * torch.rand_like(x) if draw == "like" else torch.nn.functional.dropout(x, 0.3)

    x = t.normal((16, 64), dtype=dtype)
    assert not judged(noisy, x, reference=noisy, which=which, dtype=dtype)
    refused(partial(noisy, seed=6), x, reference=noisy, passes=(which,), stress=False)


@each_dtype
@pytest.mark.parametrize("scales", ["tensor", "row"])
def test_a_scaled_product_as_the_reference(judged, torch, t, scales, dtype):
    out = getattr(torch, dtype)

    def reference(a, b, scale_a, scale_b):
        return torch._scaled_mm(a, b.T, scale_a=scale_a, scale_b=scale_b, out_dtype=out)

    def kernel(a, b, scale_a, scale_b):
        return (a.float() @ b.float().T * scale_a * scale_b).to(out)

    args = [t.normal((32, 64), dtype="float8_e4m3fn") for _ in "ab"]
    args += [t.uniform(s if scales == "row" else (), 0.5, 2) for s in [(32, 1), (1, 32)]]
    # Tensor cores lose more of an fp8 product than the gain for float32 is.
    gain_of = "bfloat16" if t.device.kind == "cuda" else dtype
    assert not judged(kernel, *args, reference=reference, dtype=gain_of, out_dtype=dtype)


def test_the_row_says_that_the_reference_was_used_as_it_is(bench, device):
    pytest.importorskip("torch")
    result = bench(
        """
        import torch
        def test_it(kernbench, tensors):
            def reference(x):
                assert x.dtype == torch.float32, "only float32"
                return x + x
            kernbench(double, tensors.using("torch").normal(9), reference=reference, stress=False)
        """,
        device=device.name,
    )
    [record] = result.records.values()
    assert any("used as it is" in w and "only float32" in w for w in record["warnings"])


def test_a_custom_operator_that_only_moves_values_counts_as_wide(judged, torch, t):
    schema = "(Tensor x) -> Tensor"
    flipped = torch.library.custom_op(
        "reference_forms::flipped", lambda x: x.flip(0), mutates_args=(), schema=schema
    )
    assert not judged(lambda x: x.flip(0), t.normal(64), reference=flipped, dtype="float32")
