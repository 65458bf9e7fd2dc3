"""gru and lstm on NumPy or CuPy arrays."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.recurrent.stepwise import Stepwise
from kernbench.kernels.support.activations import unchecked_sigmoid

_stepwise = Stepwise(
    np, unchecked_sigmoid, lambda like, shape: np.zeros_like(like, shape=shape, order="C")
)
gru, lstm = _stepwise.gru, _stepwise.lstm
