"""gru and lstm in PyTorch's operations. Its own GRU layer computes another function."""

from __future__ import annotations

from kernbench.kernels.recurrent.stepwise import Stepwise
from kernbench.kernels.support.libraries import torch

_stepwise = Stepwise(torch, lambda x: x.sigmoid(), lambda like, shape: like.new_zeros(shape))
gru, lstm = _stepwise.gru, _stepwise.lstm
