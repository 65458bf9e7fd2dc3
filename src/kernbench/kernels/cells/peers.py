"""The cells on NumPy or CuPy arrays."""

from __future__ import annotations

import numpy as np

from kernbench.kernels.cells.formulas import Cells
from kernbench.kernels.support.activations import unchecked_sigmoid

_cells = Cells(np, unchecked_sigmoid)
lstm_ctht = _cells.lstm_ctht
lstm_c1h1 = _cells.lstm_c1h1
gru_h1 = _cells.gru_h1
gru_ht_part1 = _cells.gru_ht_part1
gru_ht_part2 = _cells.gru_ht_part2
