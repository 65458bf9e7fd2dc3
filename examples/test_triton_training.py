"""A training kernel in Triton: RMS norm, whose backward kernel overwrites its gradient."""

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")

pytestmark = pytest.mark.kernbench(devices=["cuda"])


@triton.jit
def forward_row(x, y, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + at).to(tl.float32)
    tl.store(y + at, row * tl.rsqrt(tl.sum(row * row) / WIDTH + 1e-6))


@triton.jit
def backward_row(x, dy, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row, gradient = tl.load(x + at).to(tl.float32), tl.load(dy + at).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row) / WIDTH + 1e-6)
    along = tl.sum(row * gradient) / WIDTH * scale * scale
    tl.store(dy + at, scale * (gradient - row * along))


def backward(x, dy):
    backward_row[(len(x),)](x, dy, WIDTH=x.shape[1])
    return dy


class RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        y = torch.empty_like(x)
        forward_row[(len(x),)](x, y, WIDTH=x.shape[1])
        return y

    @staticmethod
    def backward(ctx, dy):
        return backward(*ctx.saved_tensors, dy.contiguous())


def reference(x):
    return torch.nn.functional.rms_norm(x, x.shape[-1:], eps=1e-6)


def test_through_autograd(kernbench, tensors):
    x = tensors.using("torch").normal((4096, 4096), dtype="bfloat16")
    race = {"triton": RmsNorm.apply, "eager": reference}
    kernbench(race, x, reference=reference, passes=("forward", "backward", "full"))


def test_the_backward_kernel_alone(kernbench, tensors):
    x, dy = (tensors.using("torch").normal((4096, 4096), dtype="bfloat16") for _ in range(2))
    kernbench.grad(backward, x, dy, reference=reference, clobbers=[dy])
