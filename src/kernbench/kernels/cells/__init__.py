"""One step of an LSTM or a GRU, from the gates' pre-activations."""

from collections.abc import Callable

from kernbench.kernels.support.arrays import Array
from kernbench.kernels.support.family import assemble


def _moving(vectors: int, joined: int, peepholes: int = 0) -> Callable[..., float]:
    """The bytes of that many vectors of the state's length. Most cells leave some gates unread."""

    def count(gates: Array, *_: object, use_peephole: bool = False, **__: object) -> float:
        return float(gates.nbytes / joined * (vectors + peepholes * use_peephole))

    return count


lstm_ctht = assemble(__name__, "lstm_ctht", bytes=_moving(7, joined=4, peepholes=3))
lstm_c1h1 = assemble(__name__, "lstm_c1h1", bytes=_moving(5, joined=4, peepholes=1))
gru_h1 = assemble(__name__, "gru_h1", bytes=_moving(3, joined=3))
gru_ht_part1 = assemble(__name__, "gru_ht_part1", bytes=_moving(3, joined=3))
gru_ht_part2 = assemble(__name__, "gru_ht_part2", bytes=_moving(4, joined=3))
