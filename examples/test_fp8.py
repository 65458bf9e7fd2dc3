"""fp8: quantising rows, and multiplying them on tensor cores."""

import pytest

torch = pytest.importorskip("torch")


def scaled(x):
    """The reference does not round: the result must be the fp8 number nearest to this."""
    scale = x.float().abs().amax(-1, keepdim=True) / 448
    return x / scale, scale


def quantise(x):
    values, scale = scaled(x)
    return values.to(torch.float8_e4m3fn), scale


def test_quantise(kernbench, tensors):
    x = tensors.using("torch").normal((256, 1024))
    kernbench(quantise, x, reference=scaled, out_dtype=["float8_e4m3fn", "float32"])


@pytest.mark.kernbench(devices=["cuda"])
def test_product(kernbench, tensors):
    if torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("this card has no fp8")

    def product(a, a_scale, b, b_scale):
        return torch._scaled_mm(a, b.T, a_scale, b_scale.T, out_dtype=torch.bfloat16)

    def dequantised(a, a_scale, b, b_scale):
        return (a.float() * a_scale) @ (b.float() * b_scale).T

    n, make = 2048, tensors.using("torch")
    a, b = (make.derive(quantise, make.normal((n, n))) for _ in range(2))
    kernbench(product, *a, *b, reference=dequantised, flops=2 * n**3)
