"""The cells in PyTorch."""

from __future__ import annotations

from kernbench.kernels.cells.formulas import Cells
from kernbench.kernels.support.libraries import torch

_cells = Cells(torch, lambda x: x.sigmoid())
lstm_ctht, lstm_c1h1 = _cells.lstm_ctht, _cells.lstm_c1h1
gru_h1, gru_ht_part1, gru_ht_part2 = _cells.gru_h1, _cells.gru_ht_part1, _cells.gru_ht_part2
