"""The kinds of operation that err in different ways, by their names in every framework."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, IntFlag, auto

from kernbench.arrays.compute import Array


class Kind(Enum):
    EXACT = auto()
    ADD = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    EXP = auto()
    ACTIVATION = auto()
    """Kernels compute these by way of `1 + something`, so they err by a rounding of 1."""
    SIGMOID = auto()
    """An activation of half the range."""
    GATED = auto()
    """The first operand times a sigmoid."""
    FUNCTION = auto()
    """Any other elementwise operation."""
    SUM = auto()
    MATMUL = auto()
    ACCUMULATION = auto()
    """Any other sum of products of the operands, such as a convolution."""
    STATISTIC = auto()
    """A reduction whose steps cannot be seen."""
    SOLVER = auto()
    """A factorisation of a matrix, or what is made from one."""
    OPAQUE = auto()
    """Anything else. It may compute, or only move values about."""


_NAMES = {
    Kind.EXACT: "floor ceil trunc round rint fix sign floor_divide empty empty_like new_empty "
    "empty_strided new_empty_strided empty_permuted stop_gradient",
    Kind.ADD: "add sub subtract rsub add_any",
    Kind.MULTIPLY: "mul multiply",
    Kind.DIVIDE: "div divide true_divide reciprocal",
    Kind.EXP: "exp exp2",
    Kind.ACTIVATION: "tanh erf erfc expm1 logaddexp softplus elu celu log_sigmoid_forward "
    "log_expit _thnn_fused_lstm_cell _thnn_fused_gru_cell",
    Kind.SIGMOID: "sigmoid expit logistic ndtr special_ndtr",
    Kind.GATED: "gelu silu mish gelu_backward silu_backward mish_backward softplus_backward "
    "elu_backward log_sigmoid_backward",
    Kind.SUM: "sum nansum mean nanmean reduce_sum",
    Kind.MATMUL: "matmul mm bmm mv dot vdot inner vecdot matvec vecmat tensordot einsum "
    "dot_general",
    Kind.ACCUMULATION: "cumsum convolve correlate convolution convolution_backward "
    "conv_general_dilated reduce_window_sum bincount trace scatter_add scatter-add index_add "
    "embedding_dense_backward",
    Kind.STATISTIC: "var std var_mean std_mean linalg_vector_norm prod cumprod",
    Kind.SOLVER: "solve inv pinv lstsq det slogdet cholesky qr svd svdvals eigh eigvalsh lu "
    "_linalg_solve_ex linalg_inv_ex linalg_cholesky_ex linalg_qr _linalg_svd _linalg_eigh "
    "_linalg_det _linalg_slogdet linalg_solve_triangular triangular_solve",
}
KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
SUMS = (Kind.SUM, Kind.MATMUL, Kind.ACCUMULATION)


class Lineage(IntFlag):
    """What is known of where an array's values came from."""

    NONE = 0
    NARROW = auto()
    """From data of 16 bits or fewer. The rest, such as a table of angles, stays in float32."""
    FLOAT8 = auto()
    COMPUTED = auto()
    MEAN = auto()
    """A sum or another statistic, which need not cancel exactly even against equal terms."""
    MATRIX_PRODUCT = auto()
    PRODUCT = auto()
    EXP = auto()
    ONE_PLUS_EXP = auto()
    """Dividing by this is a sigmoid that has been written out."""


Again = Callable[[Callable[[Array], Array]], list[Array]]
"""Runs an operation once more, on a function of each of its float operands."""


@dataclass
class Operation:
    kind: Kind
    operands: list[Array]
    """Those that hold floats."""
    lineages: list[Lineage]
    again: Again
    terms: int | None = None
    """How many a sum adds for each result, where the shapes tell."""
    is_tree: bool = False
    """Whether it sums along contiguous memory, which every library does in blocks."""
