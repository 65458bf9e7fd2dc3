"""One step of an LSTM or a GRU, from the gates' pre-activations."""

from kernbench.kernels.support.family import assemble

lstm_ctht = assemble(__name__, "lstm_ctht")
lstm_c1h1 = assemble(__name__, "lstm_c1h1")
gru_h1 = assemble(__name__, "gru_h1")
gru_ht_part1 = assemble(__name__, "gru_ht_part1")
gru_ht_part2 = assemble(__name__, "gru_ht_part2")
