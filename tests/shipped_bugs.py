"""Kinds of bug that kernel libraries have shipped. Each kernel is wrong unless `fixed`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import ml_dtypes
import numpy as np
from formulas import softmax

F16, F32 = np.float16, np.float32
BUGS = {}


@dataclass
class Bug:
    kernel: Callable
    reference: Callable
    inputs: Callable
    is_backward: bool

    def check(self, kerncheck, tensors, fixed, **options):
        check = kerncheck.grad if self.is_backward else kerncheck
        kernel = partial(self.kernel, fixed=fixed)
        return check(kernel, *self.inputs(tensors), reference=self.reference, **options)


class NumpyDraws:
    """Gives the factory's distributions as arrays that kernbench knows nothing of."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def normal(self, shape, dtype="float32"):
        return self.rng.normal(size=shape).astype(getattr(ml_dtypes, dtype, dtype))

    def uniform(self, shape, low, high):
        return self.rng.uniform(low, high, shape).astype(F32)

    def integers(self, shape, low, high, dtype="int64"):
        return self.rng.integers(low, high, shape, dtype)

    def mask(self, shape):
        return self.rng.random(shape) < 0.5


def bug(reference, *shapes, dtype="float32", inputs=None, is_backward=False):
    def normal(tensors):
        return [tensors.normal(shape, dtype=dtype) for shape in shapes]

    def add(kernel):
        BUGS[kernel.__name__] = Bug(kernel, reference, inputs or normal, is_backward)
        return kernel

    return add


def logsumexp(x):
    top = x.max(-1)
    return top + np.log(np.exp(x - top[..., None]).sum(-1))


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def layer_norm(x):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5)


def rms_norm(x, weight):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight


def attention(q, k, v):
    return softmax(q @ k.T / 8) @ v


def masked_softmax(x, keep):
    hidden = np.where(keep, x, -np.inf)
    top = np.where(keep.any(-1, keepdims=True), hidden.max(-1, keepdims=True), 0)
    e = np.exp(hidden - top)
    return e / np.maximum(e.sum(-1, keepdims=True), 1e-30)


def cross_entropy(x, target):
    return logsumexp(x) - x[np.arange(len(x)), target]


def as_if_dense(x):
    """What a kernel sees that takes the address and the shape, and not the strides."""
    strides = np.empty(x.shape, x.dtype).strides
    return np.lib.stride_tricks.as_strided(x, x.shape, strides)


def with_mask(tensors):
    return tensors.normal((32, 100)), tensors.mask((32, 100))


def with_target(tensors):
    return tensors.normal((32, 1000)), tensors.integers(32, 0, 1000)


@bug(softmax, (32, 200))
def softmax_without_the_maximum(x, fixed):
    e = np.exp(x - x.max(-1, keepdims=True) * fixed)
    return e / e.sum(-1, keepdims=True)


@bug(softmax, (32, 200))
def maximum_starts_at_zero(x, fixed):
    e = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf if fixed else 0))
    return e / e.sum(-1, keepdims=True)


@bug(lambda x: x.max(-1), (32, 200))
def padding_lanes_hold_zero(x, fixed):
    return np.pad(x, ((0, 0), (0, 56)), constant_values=-np.inf if fixed else 0).max(-1)


@bug(logsumexp, (32, 256))
def running_maximum_meets_a_hidden_block(x, fixed):
    top, total = np.full(len(x), -np.inf, F32), np.zeros(len(x), F32)
    for block in np.split(x, 4, axis=1):
        new = np.maximum(top, block.max(-1))
        shift = np.where(np.isneginf(new), 0, new) if fixed else new
        total, top = total * np.exp(top - shift) + np.exp(block - shift[:, None]).sum(-1), new
    return top + np.log(total)


@bug(masked_softmax, inputs=with_mask)
def fully_masked_row_is_nan(x, keep, fixed):
    y = softmax(np.where(keep, x, -np.inf))
    return np.where(keep.any(-1, keepdims=True), y, 0) if fixed else y


@bug(masked_softmax, inputs=with_mask)
def mask_is_a_large_number(x, keep, fixed):
    return masked_softmax(x, keep) if fixed else softmax(x - F32(1e4) * ~keep)


@bug(lambda x, keep: np.where(keep, x, 0), inputs=with_mask)
def mask_is_multiplied_in(x, keep, fixed):
    return np.where(keep, x, 0) if fixed else x * keep


@bug(layer_norm, (32, 768))
def variance_in_one_pass(x, fixed):
    mean = x.mean(-1, keepdims=True)
    squares = (x - mean) ** 2 if fixed else x * x - mean * mean
    return (x - mean) / np.sqrt(squares.mean(-1, keepdims=True) + 1e-5)


@bug(rms_norm, (32, 512), 512, dtype="bfloat16")
def epsilon_outside_the_root(x, weight, fixed):
    squares = (x.astype(F32) ** 2).mean(-1, keepdims=True)
    root = np.sqrt(squares + 1e-6) if fixed else np.sqrt(squares) + 1e-6
    return (x / root * weight).astype(x.dtype)


@bug(rms_norm, (32, 512), 512, dtype="float16")
def squares_overflow_float16(x, weight, fixed):
    squares = x.astype(F32) ** 2 if fixed else (x * x).astype(F32)
    return (x / np.sqrt(squares.mean(-1, keepdims=True) + 1e-6) * weight).astype(F16)


@bug(lambda x: x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12), (32, 64))
def zero_vector_is_normalised(x, fixed):
    return x / np.maximum(np.sqrt((x * x).sum(-1, keepdims=True)), 1e-12 * fixed)


@bug(lambda x: np.logaddexp(0, x), 4096)
def softplus_has_no_threshold(x, fixed):
    return np.where(fixed & (x > 20), x, np.log1p(np.exp(x)))


@bug(lambda x, up: x * sigmoid(x) * up, 4096, 4096)
def sigmoid_as_a_ratio(x, up, fixed):
    return x * (1 / (1 + np.exp(-x)) if fixed else np.exp(x) / (1 + np.exp(x))) * up


@bug(lambda x: 30 * np.tanh(x / 30), (32, 100))
def soft_cap_overflows(x, fixed):
    e = np.exp(x / 15)
    return 30 * np.tanh(x / 30) if fixed else 30 * np.expm1(x / 15) / (e + 1)


@bug(np.log1p, inputs=lambda t: [t.uniform(4096, 0, 1)])
def log1p_is_spelled_out(x, fixed):
    return np.log1p(x) if fixed else np.log(1 + x)


@bug(lambda x: np.clip(x, -1, 1), 4096)
def clamp_drops_nan(x, fixed):
    return np.clip(x, -1, 1) if fixed else np.fmin(np.fmax(x, -1), 1)


@bug(lambda x: x.reshape(-1, 4).max(-1), 4096)
def pooling_drops_nan(x, fixed):
    best = np.full(len(x) // 4, -np.inf, F32)
    for column in x.reshape(-1, 4).T:
        best = np.where((column > best) | (fixed & np.isnan(column)), column, best)
    return best


@bug(lambda x: x * x, (48, 64))
def strides_are_ignored(x, fixed):
    return (x if fixed else as_if_dense(x)) ** 2


@bug(np.add, (48, 64), (48, 64))
def one_stride_serves_both_inputs(x, y, fixed):
    if not fixed and x.strides[0] < y.strides[0]:
        y = np.lib.stride_tricks.as_strided(y, y.shape, x.strides)
    return x + y


@bug(cross_entropy, inputs=with_target)
def logarithm_of_the_softmax(x, target, fixed):
    return cross_entropy(x, target) if fixed else -np.log(softmax(x)[np.arange(len(x)), target])


@bug(attention, (48, 64), (80, 64), (80, 64), dtype="float16")
def scores_are_kept_in_float16(q, k, v, fixed):
    scores = q.astype(F32) @ k.astype(F32).T
    return (softmax((scores if fixed else scores.astype(F16).astype(F32)) / 8) @ v).astype(F16)


@bug(lambda x: x / np.maximum(np.abs(x).max(-1, keepdims=True), 1e-10) * 448, (32, 128))
def scale_of_a_zero_block(x, fixed):
    return x * (448 / np.maximum(np.abs(x).max(-1, keepdims=True), 1e-10 * fixed))


@bug(lambda x: x.argmax(-1), (64, 100))
def argmax_takes_the_last_of_equals(x, fixed):
    return x.argmax(-1) if fixed else 99 - x[:, ::-1].argmax(-1)


@bug(lambda x: np.argsort(-x, -1)[:, :4], (64, 32))
def top_k_hides_winners_by_zero(x, fixed):
    left, found = x.copy(), []
    taken = np.zeros(x.shape, bool)
    for _ in range(4):
        found.append(np.lexsort((-left, taken & fixed))[:, 0])
        left[np.arange(len(x)), found[-1]], taken[np.arange(len(x)), found[-1]] = 0, True
    return np.stack(found, -1)


@bug(lambda x: x * sigmoid(x), 2048, 2048, is_backward=True)
def backward_divides_inf_by_inf(x, dy, fixed):
    e, s = np.exp(-x), 1 / (1 + np.exp(-x))
    return dy * (s + x * (s * (1 - s) if fixed else e / (1 + e) ** 2))


@bug(lambda x, y: np.hypot(x, y), 2048, 2048, dtype="float16")
def hypot_squares_in_float16(x, y, fixed):
    x, y = (x.astype(F32), y.astype(F32)) if fixed else (x, y)
    return np.sqrt(x * x + y * y).astype(F16)


@bug(lambda x: x.mean(-1), (16, 2048), dtype="float16")
def mean_stores_its_sum_in_float16(x, fixed):
    total = x.sum(-1, dtype=F32)
    return ((total if fixed else total.astype(F16)) / x.shape[-1]).astype(F16)


@bug(lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))), 4096)
def elu_blends_both_branches(x, fixed):
    if fixed:
        return np.where(x > 0, x, np.expm1(x))
    return np.maximum(x, 0) + (x <= 0) * np.expm1(x)


@bug(lambda x: -np.logaddexp(0, -x), 4096)
def log_sigmoid_is_a_log_of_a_sigmoid(x, fixed):
    if fixed:
        return np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))
    return np.log(1 / (1 + np.exp(-x)))


@bug(
    lambda x, y: np.logaddexp(0, x) - x * y, inputs=lambda t: [t.normal(999), t.uniform(999, 0, 1)]
)
def binary_cross_entropy_clamps_probabilities(x, y, fixed):
    if fixed:
        return np.maximum(x, 0) - x * y + np.log1p(np.exp(-np.abs(x)))
    p = np.clip(1 / (1 + np.exp(-x)), 1e-7, 1 - 1e-7)
    return -y * np.log(p) - (1 - y) * np.log1p(-p)


@bug(lambda a, b: np.sqrt(((a[:, None] - b) ** 2).sum(-1)), (24, 32), (40, 32))
def distance_by_expanding_the_square(a, b, fixed):
    if fixed:
        return np.linalg.norm(a[:, None] - b, axis=-1)
    return np.sqrt(np.maximum((a * a).sum(-1)[:, None] + (b * b).sum(-1) - 2 * a @ b.T, 0))


@bug(np.sign, 4096)
def sign_of_zero_is_one(x, fixed):
    return np.sign(x) if fixed else np.copysign(F32(1), x)


@bug(lambda x: np.clip(np.rint(x * 16), -128, 127), 4096)
def int8_wraps_round(x, fixed):
    steps = np.rint(x * 16)
    return (
        np.clip(steps, -128, 127) if fixed else steps.astype(np.int32).astype(np.int8).astype(F32)
    )


@bug(np.sin, 4096)
def angle_is_reduced_in_float16(x, fixed):
    turns = np.trunc(x / F32(4 * np.pi))
    return np.sin(x if fixed else x - turns * F32(F16(4 * np.pi)))


@bug(lambda x: x.min(-1), (64, 100), dtype="float16")
def minimum_starts_at_a_finite_number(x, fixed):
    return x.min(-1, initial=np.inf if fixed else 100)


@bug(lambda x, keep: (x * keep).sum(-1) / np.maximum(keep.sum(-1), 1), inputs=with_mask)
def mean_of_no_tokens(x, keep, fixed):
    return (x * keep).sum(-1) / np.maximum(keep.sum(-1, dtype=F32), fixed)


@bug(
    lambda x, y: x.astype(np.int64) @ y,
    inputs=lambda t: [t.integers(s, -128, 128, "int8") for s in ((16, 2048), (2048, 8))],
)
def integer_sums_pass_through_float32(x, y, fixed):
    kind = np.int32 if fixed else F32
    return np.cumsum(x.astype(kind)[:, :, None] * y, axis=1, dtype=kind)[:, -1].astype(np.int32)


@bug(lambda x: 2 * x, 4096)
def wide_loads_round_the_address_down(x, fixed):
    y = 2 * x
    return y if fixed else np.roll(y, x.ctypes.data % 16 // 4)


@bug(lambda x: np.sqrt((x * x).sum(-1) + 1e-6), (32, 64), 32, is_backward=True)
def backward_forgets_the_epsilon(x, dy, fixed):
    return x * (dy / np.sqrt((x * x).sum(-1) + F32(1e-6 * fixed)))[:, None]


@bug(lambda a, b: np.logaddexp(a, b), 2048, 2048)
def two_hidden_halves_are_merged(a, b, fixed):
    top = np.maximum(a, b)
    merged = top + np.log1p(np.exp(-np.abs(a - b)))
    return np.where(fixed & np.isinf(top), top, merged)
