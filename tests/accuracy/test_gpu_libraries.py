"""Well-tried GPU kernels. Each must pass with no tolerance given, forward and backward."""

from functools import partial

import pytest

import kernbench as kb

pytestmark = pytest.mark.kernbench(devices=["cuda"])
BOTH = ("forward", "backward")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("backend", ["FLASH_ATTENTION", "CUDNN_ATTENTION", "EFFICIENT_ATTENTION"])
def test_attention(kerncheck, refused, torch, t, backend, causal, dtype):
    from torch.nn.attention import SDPBackend, sdpa_kernel

    def reference(q, k, v, scale=None):
        return torch.nn.functional.scaled_dot_product_attention(
            q, k, v, is_causal=causal, scale=scale
        )

    def kernel(q, k, v, scale=None):
        with sdpa_kernel(getattr(SDPBackend, backend)):
            return reference(q, k, v, scale)

    qkv = [t.normal((2, 8, 1024, 128), dtype=dtype) for _ in "qkv"]
    kerncheck(kernel, *qkv, reference=reference, passes=BOTH)
    refused(lambda *a: kernel(*a, 1.015 / 128**0.5), *qkv, reference=reference)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize(
    "shape",
    [
        (1024, 1024, 1024),
        (16, 14336, 4096),
        (1, 4096, 4096),
        (64, 65536, 64),
        (8, 8192, 8),
        (333, 4097, 17),
        (128, 16384, 256),
        (4096, 64, 2),
    ],
    ids=str,
)
def test_cublas(kerncheck, torch, t, shape, dtype):
    m, k, n = shape
    a, b = t.normal((m, k), dtype=dtype), t.normal((k, n), dtype=dtype)
    kerncheck(torch.matmul, a, b, reference=torch.matmul, passes=BOTH)
    linear = torch.nn.functional.linear
    kerncheck(
        linear,
        a,
        t.uniform((n, k), 0, 0.1, dtype),
        t.normal(n, dtype=dtype),
        reference=linear,
        passes=BOTH,
    )


def test_the_worst_of_millions_of_deep_products(kerncheck, refused, torch, t):
    a, b = t.normal((2048, 65536)), t.normal((65536, 2048))
    kerncheck(torch.matmul, a, b, reference=torch.matmul)
    refused(lambda a, b: a[:, :-1] @ b[:-1], a, b, reference=torch.matmul)


@pytest.mark.parametrize("out", ["bfloat16", "float32"])
@pytest.mark.parametrize("first", ["float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("low", [-4, 0])
def test_cublas_in_float8(kerncheck, refused, torch, t, first, out, low):
    if torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("this card has no fp8")

    def kernel(a, b, scale_a, scale_b, terms=4096):
        return torch._scaled_mm(
            a[:, :terms], b[:, :terms].T, scale_a, scale_b, out_dtype=getattr(torch, out)
        )

    def reference(a, b, scale_a, scale_b):
        return (a.float() * scale_a) @ (b.float() * scale_b).T

    a, b = t.uniform((1024, 4096), low, 4, first), t.uniform((512, 4096), low, 4, "float8_e4m3fn")
    scales = t.uniform((), 0.1, 1), t.uniform((), 0.1, 1)
    kerncheck(kernel, a, b, *scales, reference=reference)
    refused(lambda *given: kernel(*given, 4096 - 64), a, b, *scales, reference=reference)


@pytest.mark.parametrize("tf32", [False, True])
@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_cudnn_recurrences(kerncheck, torch, t, kind, tf32):
    module = getattr(torch.nn, kind)(128, 128).cuda()
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=tf32):
        kerncheck(module, t.normal((30, 64, 128)), reference=module, passes=BOTH)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_cudnn_convolution(kerncheck, torch, t, dtype):
    module = torch.nn.Conv2d(64, 128, 3, padding=1).to("cuda", getattr(torch, dtype))
    kerncheck(module, t.normal((16, 64, 56, 56), dtype=dtype), reference=module, passes=BOTH)


def test_compiled_flex_attention(kerncheck, refused, torch, t):
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    mask = create_block_mask(lambda b, h, i, j: (i >= j) & (i - j < 256), None, None, 512, 512)

    def reference(q, k, v, scale=None, attend=flex_attention):
        return attend(q, k, v, lambda s, b, h, i, j: s - (i - j) * (h + 1) / 256, mask, scale)

    kernel = partial(reference, attend=torch.compile(flex_attention))
    qkv = [t.normal((2, 4, 512, 64), dtype="bfloat16") for _ in "qkv"]
    kerncheck(kernel, *qkv, reference=reference, passes=BOTH)
    refused(partial(kernel, scale=1.015 / 8), *qkv, reference=reference)


class TestFlashLinearAttention:
    SHAPE = (2, 128, 2, 64)

    @pytest.fixture(autouse=True)
    def fla(self):
        pytest.importorskip("fla")

    @pytest.mark.parametrize("which", BOTH)
    @pytest.mark.parametrize("name", ["chunk_gla", "fused_recurrent_gla"])
    def test_gated_linear_attention(self, kerncheck, refused, torch, t, name, which):
        from fla.ops import gla
        from fla.ops.gla.naive import naive_recurrent_gla

        arrays = [t.normal(self.SHAPE, dtype="bfloat16") for _ in "qkv"]
        arrays.append(t.uniform(self.SHAPE, -0.2, 0, "bfloat16"))
        kernel = getattr(gla, name)
        kerncheck(kernel, *arrays, reference=naive_recurrent_gla, passes=which)
        refused(partial(kernel, scale=1.01 / 8), *arrays, reference=naive_recurrent_gla)

    def test_hgrn(self, kerncheck, t):
        from fla.ops.hgrn import fused_recurrent_hgrn
        from fla.ops.hgrn.naive import naive_recurrent_hgrn

        arrays = t.normal((8, 64, 256)), t.uniform((8, 64, 256), -1, 0)
        kerncheck(fused_recurrent_hgrn, *arrays, reference=naive_recurrent_hgrn, passes=BOTH)

    @pytest.mark.parametrize("which", BOTH)
    def test_gated_delta_rule(self, kerncheck, torch, t, which):
        from fla import utils
        from fla.ops.gated_delta_rule import chunk_gated_delta_rule
        from fla.ops.gated_delta_rule.naive import naive_recurrent_gated_delta_rule

        is_miscompiled = utils.TRITON_ABOVE_3_4_0 and not utils.TRITON_ABOVE_3_7_1
        if which == "backward" and utils.IS_NVIDIA_HOPPER and is_miscompiled:
            pytest.skip("the library refuses this pass on Hopper with this release of Triton")

        def kernel(q, k, v, beta, g):
            return chunk_gated_delta_rule(q, k, v, g, beta)

        unit = partial(torch.nn.functional.normalize, dim=-1)
        q, k, v = (t.normal(self.SHAPE, dtype="bfloat16") for _ in "qkv")
        beta, g = t.uniform(self.SHAPE[:3], 0, 1, "bfloat16"), t.uniform(self.SHAPE[:3], -0.2, 0)
        arrays = t.derive(unit, q), t.derive(unit, k), v, beta, g
        options = {"reference": naive_recurrent_gated_delta_rule, "out_dtype": "bfloat16"}
        kerncheck(kernel, *arrays, passes=which, **options)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
class TestLiger:
    @pytest.fixture
    def liger(self):
        return pytest.importorskip("liger_kernel.transformers.functional")

    def test_rms_norm(self, kerncheck, torch, t, liger, dtype):
        def reference(x, weight):
            wide = x.float()
            return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(
                x.dtype
            )

        x, weight = t.normal((4, 512, 4096), dtype=dtype), t.normal(4096, 1, 0.1, dtype)
        kerncheck(
            lambda x, w: liger.liger_rms_norm(x, w, 1e-6),
            x,
            weight,
            reference=reference,
            passes=BOTH,
        )

    def test_swiglu(self, kerncheck, torch, t, liger, dtype):
        a, b = (t.normal((2048, 4096), dtype=dtype) for _ in range(2))
        reference = lambda a, b: torch.nn.functional.silu(a) * b  # noqa: E731
        kerncheck(liger.liger_swiglu, a, b, reference=reference, passes=BOTH, clobbers=[a, b])

    def test_geglu(self, kerncheck, torch, t, liger, dtype):
        a, b = (t.normal((2048, 4096), dtype=dtype) for _ in range(2))
        reference = lambda a, b: torch.nn.functional.gelu(a, approximate="tanh") * b  # noqa: E731
        kerncheck(liger.liger_geglu, a, b, reference=reference, passes=BOTH, clobbers=[a, b])

    def test_layer_norm(self, kerncheck, torch, t, liger, dtype):
        def reference(x, weight, bias, eps):
            return torch.nn.functional.layer_norm(x, weight.shape, weight, bias, eps)

        arrays = [t.normal(shape, dtype=dtype) for shape in ((1024, 2048), 2048, 2048)]
        kerncheck(liger.liger_layer_norm, *arrays, 1e-5, reference=reference, passes=BOTH)

    def test_softmax(self, kerncheck, t, liger, dtype):
        x = t.normal((1024, 2000), dtype=dtype)
        kerncheck(liger.liger_softmax, x, reference=lambda x: x.softmax(-1), passes=BOTH)

    def test_dynamic_tanh(self, kerncheck, t, liger, dtype):
        def reference(x, alpha, gamma, beta):
            return (gamma * (alpha * x.float()).tanh() + beta).to(x.dtype)

        x, gamma, beta = (t.normal(shape, dtype=dtype) for shape in ((1024, 2048), 2048, 2048))
        arrays = x, t.uniform(1, 0.2, 1, dtype), gamma, beta
        kerncheck(liger.liger_dyt, *arrays, reference=reference, passes=BOTH)

    def test_rope(self, kerncheck, torch, t, liger, dtype):
        def reference(q, k, cos, sin):
            def turned(x):
                first, second = x.chunk(2, -1)
                return x * cos[:, None] + torch.cat((-second, first), -1) * sin[:, None]

            return turned(q), turned(k)

        angles = torch.outer(torch.arange(1024.0), 1e4 ** -torch.linspace(0, 1, 64)).repeat(1, 2)[
            None
        ]
        cos, sin = (t.constant(f(angles).numpy(), dtype) for f in (torch.cos, torch.sin))
        q, k = (t.normal((2, 1024, heads, 128), dtype=dtype).transpose(1, 2) for heads in (16, 4))
        kerncheck(
            liger.liger_rope, q, k, cos, sin, reference=reference, passes=BOTH, clobbers=[q, k]
        )

    @pytest.mark.parametrize("reduction", ["mean", "none"])
    def test_cross_entropy(self, kerncheck, torch, t, liger, dtype, reduction):
        logits, target = t.normal((1024, 32000), dtype=dtype), t.integers(1024, 0, 32000)
        kerncheck(
            liger.liger_cross_entropy,
            logits,
            target,
            kwargs={"reduction": reduction},
            reference=kb.Implementation(torch.nn.functional.cross_entropy, framework="torch"),
            passes=BOTH,
            clobbers=[logits],
        )

    def test_fused_linear_cross_entropy(self, kerncheck, torch, t, liger, dtype):
        def reference(x, weight, target):
            return torch.nn.functional.cross_entropy((x @ weight.T).float(), target)

        x, weight = t.normal((1024, 1024), dtype=dtype), t.normal((32000, 1024), 0, 0.03, dtype)
        arrays = x, weight, t.integers(1024, 0, 32000)
        kerncheck(liger.liger_fused_linear_cross_entropy, *arrays, reference=reference, passes=BOTH)
