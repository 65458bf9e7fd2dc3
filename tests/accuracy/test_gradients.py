from functools import partial

import numpy as np
import pytest
from formulas import layer_norm, softmax

from kernbench import AccuracyError, UsageError


def softmax_backward(x, dy):
    y = softmax(x)
    return y * (dy - (y * dy).sum(-1, keepdims=True))


def layer_norm_backward(x, dy):
    y, scale = layer_norm(x), 1 / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return scale * (dy - dy.mean(-1, keepdims=True) - y * (dy * y).mean(-1, keepdims=True))


def relu(x):
    return np.maximum(x, 0)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(3, 5), (16, 300)], ids=str)
@pytest.mark.parametrize(
    ("backward", "forward"),
    [
        (softmax_backward, softmax),
        (layer_norm_backward, layer_norm),
        (lambda x, dy: dy * (x > 0), relu),
        (lambda x, dy: dy * (1 - np.tanh(x) ** 2), np.tanh),
    ],
    ids=["softmax", "layer norm", "relu", "tanh"],
)
@pytest.mark.slow
def test_right_gradients_pass(kerncheck, tensors, backward, forward, shape, dtype):
    x, dy = tensors.normal(shape, dtype=dtype), tensors.normal(shape, dtype=dtype)
    if dtype == "float16":
        # Wholly in float16 they are right only near zero.
        assert kerncheck.grad(backward, x, dy, reference=forward, stress=False).error < 0.02
    wide = np.promote_types(dtype, "float32")
    kernel = lambda x, dy: backward(x.astype(wide), dy.astype(wide)).astype(dtype)  # noqa: E731
    assert kerncheck.grad(kernel, x, dy, reference=forward).error < 0.001


def test_a_kink_that_is_hit_exactly(kerncheck, tensors):
    x, dy = tensors.arange(-50, 50), tensors.normal(100)
    kerncheck.grad(lambda x, dy: dy * (x > 0), x, dy, reference=relu)
    with pytest.raises(AccuracyError, match="1 of 100 elements"):
        kerncheck.grad(lambda x, dy: dy * (x > 1), x, dy, reference=relu)


def test_a_forgotten_term_is_named_with_its_index(kerncheck, tensors):
    x, dy = tensors.normal((4, 100)), tensors.normal((4, 100))
    with pytest.raises(AccuracyError, match=r"gradient for x are wrong\n  worst at \[\d, \d+\]"):
        kerncheck.grad(lambda x, dy: softmax(x) * dy, x, dy, reference=softmax)


def test_a_small_systematic_error(kerncheck, tensors):
    x, dy = tensors.normal((4, 100)), tensors.normal((4, 100))
    with pytest.raises(AccuracyError, match="are wrong"):
        kerncheck.grad(lambda x, dy: softmax_backward(x, dy) * 1.001, x, dy, reference=softmax)


def test_one_wrong_element_in_a_large_gradient(kerncheck, tensors):
    def backward(x, dy):
        dx = dy * np.cos(x)
        dx[54_321] += 0.1
        return dx

    with pytest.raises(AccuracyError, match=r"1 of 100,000 elements .*\n  worst at \[54321\]"):
        kerncheck.grad(backward, tensors.normal(100_000), tensors.normal(100_000), reference=np.sin)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_few_zeroed_elements_in_a_row(kerncheck, tensors, device, dtype):
    def backward(x, dy, zeroed):
        x, dy = device.to_host((x, dy))
        dx = layer_norm_backward(x.astype("float32"), dy.astype("float32"))
        dx[77, 512 - zeroed :] = 0
        return tensors.from_numpy(dx, dtype)

    x, dy = (tensors.normal((256, 512), dtype=dtype) for _ in range(2))
    kerncheck.grad(partial(backward, zeroed=0), x, dy, reference=lambda x: layer_norm(x))
    with pytest.raises(AccuracyError, match=r"are wrong(.|\n)*\[77, "):
        kerncheck.grad(partial(backward, zeroed=12), x, dy, reference=lambda x: layer_norm(x))


def test_one_wrong_element_where_every_element_reaches_all_later_ones(kerncheck, tensors):
    def backward(x, dy):
        dx = np.cumsum(dy[::-1])[::-1].copy()
        dx[54_321] += 30
        return dx

    x, dy = tensors.normal(100_000), tensors.normal(100_000)
    with pytest.raises(AccuracyError, match="along a random direction"):
        kerncheck.grad(backward, x, dy, reference=lambda x: np.cumsum(x))


def test_several_inputs_and_a_wrong_second_gradient(kerncheck, tensors):
    a, b, dy = (tensors.normal((6, 6)) for _ in range(3))
    kerncheck.grad(lambda a, b, dy: (dy @ b.T, a.T @ dy), a, b, dy, reference=np.matmul)
    with pytest.raises(AccuracyError, match="gradient for b"):
        kerncheck.grad(lambda a, b, dy: (dy @ b.T, a @ dy), a, b, dy, reference=np.matmul)


def test_named_arguments_and_an_output_buffer(kerncheck, tensors):
    def backward(dy, a, b, db):
        db[...] = a.T @ dy

    dy, a, b = tensors.normal((3, 5)), tensors.normal((3, 4)), tensors.normal((4, 5))
    kerncheck.grad(backward, dy, a, b, tensors.empty((4, 5)), reference=np.matmul, dout=dy, wrt=b)


def test_without_dout_the_output_gradient_is_ones(kerncheck, tensors):
    kerncheck.grad(lambda x: 2 * x, tensors.normal(7), reference=lambda x: (x * x).sum())


def test_bad_input(kerncheck, tensors):
    x = tensors.normal(4)
    with pytest.raises(UsageError, match="name them in dout="):
        kerncheck.grad(lambda x, dy: dy, x, tensors.normal(5), reference=np.sin)
    with pytest.raises(UsageError, match="wrt= holds something that is not an array argument"):
        kerncheck.grad(np.cos, x, reference=np.sin, wrt=tensors.normal(4))
    with pytest.raises(UsageError, match="needs the forward function"):
        kerncheck.grad(np.cos, x, reference=None)


def test_a_keyword_of_the_forward_function_does_not_hide_dout(kerncheck, tensors):
    def backward(x, dy, a):
        return a * dy / np.cosh(a * x) ** 2

    arrays = tensors.normal(50), tensors.normal(50)
    kerncheck.grad(backward, *arrays, reference=lambda x, a: np.tanh(a * x), kwargs={"a": 0.5})


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_zero_that_a_kernel_reaches_by_cancellation(kerncheck, torch, t, dtype):
    """The first gate of a recurrence has no effect, but its gradient may be a sum of the rest."""

    def reference(gates):
        return (gates.float().cumsum(1) - gates.float()[:, :1]).to(gates.dtype)

    def backward(gates, dy, leak=0):
        total = dy.float().flip(1).cumsum(1).flip(1)
        total[:, 0] += leak - dy.float().sum(1)
        return total.to(dy.dtype)

    arrays = [t.normal((4, 32, 64), dtype=dtype) for _ in range(2)]
    kerncheck.grad(backward, *arrays, reference=reference)
    with pytest.raises(AccuracyError, match="are wrong"):
        kerncheck.grad(partial(backward, leak=0.3), *arrays, reference=reference)
