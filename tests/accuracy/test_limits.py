"""Each limit has a probe whose outcome is right today, and wrong when the limit is doubled.

Most probes plant an error of `by` in the exact result. That amount lies about midway, by ratio,
between where the outcome turns today and where it turns with the doubled limit.
"""

from functools import partial
from inspect import signature
from unittest import mock

import numpy as np
import pytest
from formulas import row_sums
from ml_dtypes import bfloat16, finfo, float8_e4m3fn

import kernbench as kb
from kernbench.accuracy import limits
from kernbench.accuracy.references import numpy_tracing
from kernbench.accuracy.stress import huge
from kernbench.accuracy.tolerance.shaker import Shaker, Shaking
from kernbench.arrays import precision

F16, F32, EPS = np.float16, np.float32, 2.0**-23
PROBES = {}


def probe(*names):
    """Registers a function that tells whether the outcome is the right one."""
    return lambda function: PROBES.update(dict.fromkeys(names, function)) or function


def between(low, high, shape, dtype=F32):
    return np.random.default_rng(0).uniform(low, high, shape).astype(dtype)


near_one, spread = partial(between, 1, 1.1), partial(between, 1, 4)


def chain(steps):
    """A reference that rounds so many times."""

    def reference(x):
        for step in range(steps):
            x = x * (1.2917 + 0.0037 * step if step % 2 else 0.7313)
        return x

    return reference


def cancelling(offset):
    return lambda x: (x + offset) - offset


def at_one(by):
    """An error in the first element, in eps of its size, as those below are."""
    return lambda y: by * (np.arange(y.size) == 0).reshape(y.shape)


def scattered(by):
    return lambda y: by * (-1.0) ** np.arange(y.size).reshape(y.shape)


def gain(by, *others):
    return lambda y: by + sum(other(y) for other in others)


def planted(error, reference, *arrays, dtype=None, eps=None):
    exact, dtype = reference(*(a.astype(float) for a in arrays)), dtype or arrays[0].dtype
    return np.asarray(exact * (1 + error(exact) * (eps or float(finfo(dtype).eps)))).astype(dtype)


def refusal(result, reference, *arrays, **options):
    """The message for a kernel that gives this result, or '' if it passes."""
    try:
        kb.check(lambda *_: result.copy(), *arrays, reference=reference, stress=False, **options)
    except kb.AccuracyError as error:
        return str(error)
    return ""


def is_refused(error, reference, *arrays, **options):
    eps = 2.0**-10 if options.get("precision") == "tf32" else None
    result = planted(error, reference, *arrays, dtype=options.get("out_dtype"), eps=eps)
    return "wrong" in refusal(result, reference, *arrays, **options)


def passes(error, reference, *arrays):
    return not refusal(planted(error, reference, *arrays), reference, *arrays)


def runs(result, reference, *arrays):
    calls = []
    refusal(result, lambda *given: calls.append(1) or reference(*given), *arrays)
    return len(calls)


def is_soon_admitted(error, reference, *arrays):
    """Whether one shaken run does. The others are exact, as written, and for the resolution."""
    result = planted(error, reference, *arrays)
    return runs(result, reference, *arrays) <= 4 and not refusal(result, reference, *arrays)


# Plain rounding.


@probe("PLAIN_EPS")
def one_element_of_a_copy(by=5.8):
    return is_refused(at_one(by), np.negative, near_one(8))


@probe("PLAIN_EPS_HALF")
def one_element_of_a_half_copy(by=3.1):
    return is_refused(at_one(by), np.negative, near_one(4096, F16))


@probe("PLAIN_EPS_DECLARED")
def one_element_under_tf32(by=5.6):
    return is_refused(at_one(by), np.negative, near_one(16), precision="tf32")


@probe("PLAIN_NOISE_EPS")
def noise_in_a_half_copy(by=0.69):
    noise = between(-1.7, 1.7, 4096, float)[::-1] * by
    return is_refused(lambda y: noise, np.negative, near_one(4096, F16))


@probe("FLUSHED_FROM")
def flushed_subnormals_pass(by=0.022):
    x = np.append(between(by / 2, by, 99), [2e-5]).astype(F16)
    return not refusal(x * (x > 1e-4), np.copy, x)


# The tests of an output under a noise.


@probe("DEVIATIONS")
def one_of_few_elements(by=43):
    return is_refused(at_one(by), cancelling(4), near_one(16))


@probe("DEVIATIONS_PER_DOUBLING")
def one_of_many_elements(by=520):
    return is_refused(at_one(by), cancelling(50), near_one(1 << 14))


@probe("RMS", "LIBRARY_BITS")
def noise_in_every_element(by=6.5):
    return is_refused(scattered(by), chain(8), spread((32, 64)))


@probe("RMS_CHANCE")
def noise_in_few_elements(by=18):
    return is_refused(scattered(by), cancelling(4), near_one(4))


@probe("RMS_CLIP")
def long_tails_pass(by=15):
    error = lambda y: scattered(by)(y) * (np.arange(y.size) % 9 == 0).reshape(y.shape)  # noqa: E731
    return passes(error, chain(8), spread((64, 64)))


@probe("SCALE_EPS")
def a_small_gain(by=3.2):
    return is_refused(gain(by, at_one(4)), chain(8), spread(2048))


@probe("SCALE_EPS_HALF")
def a_small_gain_in_a_half_type(by=0.84):
    return is_refused(gain(by), chain(16), spread(2048, F16))


@probe("SCALE_EPS_DECLARED")
def a_small_gain_under_tf32(by=3.1):
    return is_refused(gain(by), chain(24), spread(2048), precision="tf32")


@probe("SHARED")
def the_rounding_of_a_shared_factor_passes(by=3.2):
    def reference(x, factor):
        return chain(16)(x) * (factor * 1.01)

    return passes(gain(by, at_one(4)), reference, spread(128), near_one(1))


@probe("MOST_INDEPENDENT")
def errors_that_do_not_quite_average_out_pass(by=6.7):
    return passes(gain(by, scattered(40)), cancelling(50), near_one(1 << 13))


@probe("TRUNCATION")
def a_store_that_cuts_off():
    x = spread(4096, F16)
    cut = (chain(10)(x.astype(F32)).view("u4") >> 13 << 13).view(F32).astype(F16)
    return "cut bits off" in refusal(cut, chain(10), x)


@probe("FEWEST_FOR_RMS")
def a_gain_without_scatter(by=10):
    return is_refused(gain(by), cancelling(50), near_one(96))


@probe("SHORTEST_ROW")
def a_gain_in_one_short_row(by=1.8):
    error = lambda y: by * (np.arange(64) == 5)[:, None]  # noqa: E731
    return is_refused(error, chain(4), spread((64, 24), F16))


# Pooling.


@probe("FEWEST_POOLED")
def small_classes_share_their_noise(by=6):
    return is_soon_admitted(
        scattered(by), chain(36), near_one(96) * np.repeat(F32(2) ** np.arange(8, dtype=F32), 12)
    )


def is_soon_admitted_in(is_noisy, by):
    offsets = np.where(is_noisy, 50, 0.01).astype(F32)
    error = lambda y: scattered(by)(y) * is_noisy  # noqa: E731
    return is_soon_admitted(error, lambda x, c: (x + c) - c, near_one(is_noisy.shape), offsets)


@probe("NOISIEST_SHARE")
def a_noisy_minority_keeps_its_noise(by=25):
    return is_soon_admitted_in(np.arange(1000) % 20 < 9, by)


@probe("ROW_DEVIATIONS")
def a_noisy_row_keeps_its_noise(by=46):
    return is_soon_admitted_in(np.tile(np.arange(64)[:, None] % 8 == 0, 16), by)


# The reference's own error.


@probe("LOST_SHARE", "UNJUDGED_SHARE")
def values_that_underflow_on_the_way():
    def reference(x):
        return np.where(x < 0.9, x * 1e-23 * 1e-22 * 1e22 * 1e23, x)

    x = np.where(np.arange(100) < 37, between(0.8, 0.82, 100), between(0.9, 0.92, 100))
    return "could not be judged" in refusal(reference(x), reference, x)


@probe("NEAR_OWN")
def narrow_steps_on_wide_data(by=1):
    return is_refused(scattered(by), chain(36), spread(1024), out_dtype="float16")


@probe("AT_WORST")
def one_element_far_beyond_the_own_error(by=4.6):
    return is_refused(at_one(by), chain(8), spread(4096, F16))


@probe("CAP")
def errors_as_of_cancelling_in_a_half_type(by=7.7):
    return is_refused(scattered(by), cancelling(50), between(1.035, 1.06, 1024, F16))


@probe("LIKE_SHAKEN")
def errors_beyond_those_of_the_shaken_runs(by=1.95):
    return is_refused(scattered(by), chain(36), spread(2048, F16))


@probe("NARROW_STEPS_EPS")
def a_reference_that_is_slightly_random(by=270):
    x, rng = near_one(1000), np.random.default_rng(0)
    reference = lambda x: x + rng.normal(0, by * EPS, x.shape).astype(x.dtype)  # noqa: E731
    return "another result each time" in refusal(reference(x), reference, x)


@probe("LUCK")
def a_lone_element_far_beyond_the_own_error(by=140):
    return is_refused(at_one(by), cancelling(300), near_one(1), out_dtype="float16")


# Shaking.


@probe("MOST_RUNS")
def a_near_miss_ends():
    x = near_one(64)
    return runs(planted(at_one(60), chain(8), x), chain(8), x) < 55


@probe("EXACT_STEP")
def the_wrong_side_of_an_exact_threshold():
    x = np.arange(8, dtype=F32) / 32
    return "wrong" in refusal(x * 0.5 >= 3 / 64, lambda x: x * 0.5 > 3 / 64, x)


@probe("OPERAND_EPS")
def one_exponential_of_a_large_value(by=420):
    return is_refused(at_one(by), np.exp, between(60, 61, 256))


@probe("ROUNDINGS_OF_ONE")
def one_tanh_near_zero(by=1170):
    return is_refused(at_one(by), np.tanh, between(0.01, 0.011, 256))


@probe("FOLDED_EPS")
def a_small_element_of_a_scaled_product(by=138):
    a, b = near_one((4, 1), F16), near_one((1, 4), F16)
    b[0, 0] /= 100
    return is_refused(at_one(by), lambda a, b, s: a @ b * s, a, b, near_one(4, F16))


@probe("UNSEEN_EPS")
def one_element_of_unseen_steps(by=27):
    return is_refused(at_one(by), lambda x: np.asarray(x) * 1.01, near_one(256))


@probe("UNSEEN_EPS_HALF")
def a_small_element_of_unseen_half_steps(by=460):
    x = near_one(16, F16)
    x[0] /= 100
    return is_refused(at_one(by), lambda x: np.asarray(x) * 1.01, x)


@probe("ANY_ORDER_TERMS")
def a_sum_too_long_for_any_order(by=1300):
    return is_refused(at_one(by), row_sums, between(-1, 1.02, (1, 8192)))


@probe("NARROW_TERMS")
def a_long_sum_in_a_declared_half_type(by=61):
    x = between(0.01, 0.02, (8, 2048), F16)
    return is_refused(at_one(by), row_sums, x, precision="float16")


@probe("FEW_VALUES")
def a_sum_of_some_distinct_values(by=170):
    return is_refused(at_one(by), row_sums, np.tile(near_one(96), (1, 42)))


@probe("EQUAL_TERMS_EPS")
def a_sum_of_equal_terms(by=1100):
    return is_refused(at_one(by), row_sums, np.full((1, 4096), 0.1, F32))


def tied_exponentials(count):
    return lambda x: np.exp(x)[:, np.zeros(count, int)].sum(-1)


@probe("FEWEST_LANES")
def the_drift_of_four_lanes_passes(by=2200):
    return passes(at_one(by), tied_exponentials(1 << 16), near_one((1, 1)))


@probe("LONGEST_LANE")
def the_drift_of_too_long_a_lane(by=19000):
    return is_refused(at_one(by), tied_exponentials(1 << 19), near_one((1, 1)))


@probe("VANISHING_SHARE")
def more_than_the_vanishing_terms(by=390):
    x = between(-18.1, -17.9, (1, 4096))
    x[0, 0] = 0.1
    return is_refused(at_one(by), lambda x: np.exp(x).sum(-1), x)


@probe("BY_PLACE")
def more_than_equal_rows_of_a_product_differ(by=8500):
    def reference(x, w):
        y = x[[0, 0]] @ w
        return y[0] - y[1] + 1

    x, w = between(1, 2, (1, 1024)), between(-1, 1, (1024, 64))
    return is_refused(at_one(by), reference, x, w)


def explained_on_a_gpu(dtype, terms):
    """The share of a product of positive values that a kernel may lose there."""
    a, b = between(1, 2, (4, terms), dtype), between(1, 2, (terms, 4), dtype)
    shares = []
    for run in range(limits.MOST_RUNS):
        shaker = Shaker(Shaking(precision.FLOAT32, on_gpu=True, run=run))
        given = [shaker.input(each.astype(float), each.dtype, True) for each in (a, b)]
        left, right = (numpy_tracing.traced(wide, shaker, lineage) for wide, lineage in given)
        shares.append(numpy_tracing.plain(left @ right) / (given[0][0] @ given[1][0]) - 1)
    return limits.deviations(16) * np.sqrt(np.mean(np.square(shares)))


@probe("CUT_PER_TERM")
def more_than_tensor_cores_lose(by=0.00019):
    return by > explained_on_a_gpu(bfloat16, 8192)


@probe("FLOAT8_CUT")
def more_than_tensor_cores_lose_in_float8(by=0.0043):
    return by > explained_on_a_gpu(float8_e4m3fn, 64)


# Elements that have more than one right value.


def crossing(distance, jump):
    """The refusal of a kernel that takes a step which one element is so many eps short of."""

    def reference(x):
        return 1.01 * x + jump * np.floor(x * 0.9)

    x = near_one(64)
    x[0] = (1 - distance * EPS) / 0.9
    return refusal((reference(x.astype(float)) + at_one(jump)(x)).astype(F32), reference, x)


@probe("STEP_BITS")
def a_step_that_is_not_near(by=28):
    return "wrong" in crossing(by, 1)


@probe("STEP_DEVIATIONS")
def a_low_step_that_is_near_passes(by=73):
    return not crossing(4, by * EPS)


def runs_to_refuse_integers(count):
    x = near_one(count)
    return runs(np.zeros(count, int), lambda x: (x * 5.01).astype(int), x)


@probe("INTEGER_TRIES")
def a_few_wrong_integers_end():
    return runs_to_refuse_integers(4) < 140


@probe("FIRST_TRIES", "MOST_UNLUCKY")
def many_wrong_integers_end_soon():
    return runs_to_refuse_integers(350) < 19


@probe("DENSE_EPS")
def an_integer_between_distant_ones(by=90):
    x, reference = near_one(1), lambda x: (cancelling(100)(x) * 1e12).astype(int)
    result = (reference(x.astype(float)) * (1 + by * EPS)).astype(int)
    return "wrong" in refusal(result, reference, x)


@probe("NUDGE")
def close_keys_are_not_tied(by=5e-10):
    return "wrong" in refusal(np.array([1, 0]), np.argsort, np.array([1, 1 + by]))


def gradient_refusal(kerncheck, result, reference, x):
    try:
        kerncheck.grad(lambda x: result.copy(), x, reference=reference, stress=False)
    except kb.AccuracyError as error:
        return str(error)
    return ""


@probe("JUMP")
def many_elements_at_a_slight_kink(kerncheck, by=3.5e-4):
    x = np.where(np.arange(16) < 6, 0, near_one(16, float))
    reference = lambda x: x + by * np.maximum(x, 0)  # noqa: E731
    return "could not be judged" in gradient_refusal(kerncheck, 1 + by * (x > 0), reference, x)


# Central differences.


@probe("DOUBTS")
def a_gradient_beyond_the_doubt(kerncheck, by=2.6e-6):
    x = near_one(8, float)
    return "wrong" in gradient_refusal(kerncheck, 200 * x**199 * (1 + by), lambda x: x**200, x)


@probe("MOST_PROBES")
def a_long_row_is_sampled(kerncheck):
    x, calls = near_one(1024, float), []
    message = gradient_refusal(kerncheck, np.ones(1024), lambda x: calls.append(1) or x.sum(), x)
    return not message and len(calls) < 3000


@probe("GRADIENT_GAIN")
def one_element_of_a_gradient(kerncheck, by=50):
    x = near_one(64)
    result = (2 * x.astype(float) * (1 + EPS * at_one(by)(x))).astype(F32)
    return "wrong" in gradient_refusal(kerncheck, result, np.square, x)


# Stress.


def is_refused_at_an_offset(error, reference, dtype):
    """The kernel errs only on the stress draw that adds 200 to its input."""

    def kernel(x):
        return planted(lambda y: error(y) * (x.min() > 100), reference, x)

    x = kb.Tensors.on("cpu").normal((16, 64), dtype=dtype)
    try:
        kb.check(kernel, x, reference=reference, stress=["offset"])
    except kb.AccuracyError as refused:
        return "wrong" in str(refused)
    return False


@probe("STRESS_GAIN")
def noise_under_stress(by=116):
    return is_refused_at_an_offset(scattered(by), chain(8), "float32")


@probe("STRESS_CAP")
def errors_as_of_cancelling_under_stress(by=132):
    reference = lambda x: (x + 60_000.3) - 59_800.1  # noqa: E731
    return is_refused_at_an_offset(scattered(by), reference, "float16")


@probe("HUGE_SHARE")
def a_total_that_is_off_in_a_huge_batch(by=0.18):
    kernel = lambda x: x.sum() * F32(1 + by * (x.size > 64))  # noqa: E731
    try:
        with mock.patch.multiple(huge, MOST_ELEMENTS=512, MOST_BLOCKS=255):
            kb.check(kernel, near_one(64), reference=np.sum, stress=["huge"])
    except kb.AccuracyError:
        return True
    return False


# What could not be judged.


@probe("ZERO_WITHIN")
def zeros_for_a_result_that_is_lost_in_noise(by=6e-14):
    x = near_one(16)
    return "cannot fail" in refusal(0 * x, lambda x: (x + by) - x, x)


@probe("SKIPPED_SHARE")
def stress_that_the_reference_does_not_take():
    def reference(x):
        if abs(x).max() > 10:
            raise ValueError("out of range")
        return -x

    x = kb.Tensors.on("cpu").normal(64)
    try:
        kb.check(np.negative, x, reference=reference, stress=["large", "offset"])
    except kb.AccuracyError as error:
        return "could not be judged" in str(error)
    return False


@pytest.mark.parametrize("name", [name for name in vars(limits) if name.isupper()])
@pytest.mark.filterwarnings("ignore:no stress draw could be tried")
@pytest.mark.kernbench(devices=["cpu"])
def test_a_doubled_limit_fails_its_probe(monkeypatch, kerncheck, name):
    is_right = PROBES[name]
    if "kerncheck" in signature(is_right).parameters:
        is_right = partial(is_right, kerncheck)
    assert is_right()
    monkeypatch.setattr(limits, name, 2 * getattr(limits, name))
    assert not is_right()
