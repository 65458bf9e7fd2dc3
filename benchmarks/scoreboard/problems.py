"""The scoreboard's operators and small models, each with the arrays that it is called on."""

import numpy as np

PROBLEMS = {}


def problem(*makers, dtypes=("float32", "float16", "bfloat16"), name=None):
    """Registers a formula. Each maker is a function of the factory and a dtype."""

    def add(formula):
        PROBLEMS[name or formula.__name__] = formula, makers, dtypes
        return formula

    return add


def normal(shape, mean=0, std=1):
    return lambda tensors, dtype: tensors.normal(shape, mean, std, dtype)


def uniform(shape, low, high):
    return lambda tensors, dtype: tensors.uniform(shape, low, high, dtype)


def weights(rows, columns):
    return normal((rows, columns), std=rows**-0.5)


def constant(values):
    return lambda tensors, dtype: tensors.constant(np.asarray(values), dtype)


def whole(shape, low, high):
    return lambda tensors, dtype: tensors.integers(shape, low, high, "int32")


def frequencies(count):
    return constant(1e4 ** -(np.arange(count) / count))


@problem(normal(4096), normal(4096))
def axpy(m, x, y):
    return m.step(m.constant(0.3) * x) + y


@problem(uniform((32, 128), -80, 80), dtypes=("float32", "bfloat16"), name="exp of large values")
@problem(uniform((32, 128), -8, 8))
def exp(m, x):
    return m.step(m.exp(x))


@problem(normal((32, 128), std=0.01), name="tanh near zero")
@problem(normal((32, 128)))
def tanh(m, x):
    return m.step(m.tanh(x))


@problem(normal((32, 256), std=2))
def gelu(m, x):
    inner = m.constant(0.7978845608) * (x + m.constant(0.044715) * x * x * x)
    return 0.5 * x * (1 + m.tanh(m.step(inner)))


@problem(normal((32, 256), std=3), normal((32, 256)))
def swiglu(m, gate, up):
    return m.step(gate * m.sigmoid(gate)) * up


@problem(normal(20_000), dtypes=("float32",))
def quantise(m, x):
    return m.floor(m.divide(m.step(x), m.constant(0.003)))


@problem(constant(np.full((4, 4096), 0.1)), dtypes=("float32",), name="sum of equal terms")
@problem(uniform((64, 4096), 0, 1), name="sum of positive terms")
@problem(normal((1, 4096)), name="one sum")
@problem(normal((64, 1024)))
def row_sums(m, x):
    return m.sum(m.step(x))


@problem(normal((1, 1024)), normal((1, 1024)), name="one dot product")
@problem(normal((128, 512)), normal((128, 512)))
def row_dots(m, x, y):
    return m.sum(m.step(x * y))


@problem(normal((48, 512)), normal((512, 64)))
def matmul(m, a, b):
    return m.matmul(m.step(a), b)


@problem(normal((48, 256)), weights(256, 64), uniform(64, 0.5, 2))
def scaled_columns(m, x, w, scales):
    return m.scaled_product(m.step(x), w, scales)


@problem(normal((32, 256)), whole((256, 64), 0, 16), constant(np.linspace(0.01, 0.02, 64)))
def dequantised(m, x, codes, scales):
    return m.matmul(m.step(x), (m.like(m.single(codes), x) - m.constant(8)) * scales)


@problem(normal((2, 16_384), std=5), dtypes=("float32",), name="long softmax")
@problem(normal((32, 256), mean=200), dtypes=("float32",), name="softmax at 200")
@problem(normal((1, 1000), std=2), name="softmax of one row")
@problem(normal((32, 512), std=2))
def softmax(m, x):
    return m.step(m.normalised_exp(x))


@problem(normal((64, 1000), std=2))
def logsumexp(m, x):
    top = m.largest(x)
    return top + m.log(m.sum(m.step(m.exp(x - top))))


@problem(normal((32, 512), mean=20), normal(512, 1, 0.2), normal(512), name="layer norm at 20")
@problem(normal((32, 512)), normal(512, 1, 0.2), normal(512))
def layer_norm(m, x, weight, bias):
    mean = m.mean(x)
    scale = m.divide(1, m.sqrt(m.mean((x - mean) ** 2) + m.constant(1e-5)))
    return m.step(m.shifted(x, mean, scale)) * weight + bias


@problem(normal((32, 1024)), normal(1024, 1, 0.2))
def rms_norm(m, x, weight):
    wide = m.single(x)
    scaled = m.divide(wide, m.sqrt(m.mean(wide * wide) + m.constant(1e-6)))
    return m.step(m.like(scaled, x)) * weight


@problem(normal((512, 64)), frequencies(32))
def rotary(m, x, frequencies):
    wide, half = m.single(frequencies), x.shape[-1] // 2
    angle = m.fine(m.count(x.shape[-2], wide)[:, None] * wide)
    cos, sin = (m.step(m.like(f(angle), x)) for f in (m.cos, m.sin))
    a, b = x[..., :half], x[..., half:]
    return m.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


@problem(*[normal((2, 128, 64))] * 3)
def attention(m, q, k, v):
    scores = m.matmul(m.step(q), k.swapaxes(-1, -2)) * m.constant(q.shape[-1] ** -0.5)
    at = m.count(q.shape[-2], m.single(scores))
    return m.matmul(m.step(m.normalised_exp(m.where(at[:, None] >= at, scores, -np.inf))), v)


@problem(normal((256, 64)), normal((64, 16)))
def routing(m, x, w):
    return m.matmul(m.step(x), w).argmax(-1)


@problem(normal((32, 128)), weights(128, 256), weights(256, 128), weights(128, 64))
def mlp(m, x, *layers):
    for w in layers:
        x = m.step(m.relu(m.matmul(x, w)))
    return x


@problem(normal((24, 8, 64)), weights(64, 64))
def recurrence(m, xs, w):
    state = xs[0]
    for x in xs[1:]:
        state = m.step(m.tanh(m.matmul(state, w) * m.constant(0.9) + x))
    return state


@problem(normal((64, 256)), uniform(256, 0.5, 0.95))
def decayed_sum(m, xs, decay):
    state = m.single(xs[0])
    for x in xs[1:]:
        state = state * m.single(decay) + m.single(x)
    return m.step(m.like(state, xs))


@problem(
    normal((128, 64)),
    frequencies(32),
    normal(64, 1, 0.2),
    *[weights(64, 64)] * 4,
    *[weights(64, 128)] * 2,
    weights(128, 64),
)
def decoder(m, x, frequencies, gain, wq, wk, wv, wo, gate, up, down):
    """Two layers in the manner of Llama, which share their weights."""
    for _ in range(2):
        h = m.step(rms_norm(m, x, gain))
        q, k = (rotary(m, m.step(m.matmul(h, w)), frequencies) for w in (wq, wk))
        x = m.step(x + m.matmul(m.step(attention(m, q, k, m.step(m.matmul(h, wv)))), wo))
        h = m.step(rms_norm(m, x, gain))
        x = m.step(x + m.matmul(m.step(swiglu(m, m.matmul(h, gate), m.matmul(h, up))), down))
    return x
