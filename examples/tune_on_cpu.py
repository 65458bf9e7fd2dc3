"""Picks the fastest of 20 configurations, without pytest: python examples/tune_on_cpu.py"""

import kernbench as kb


def matmul(a, b, tile, splits):
    """Wrong where `tile` does not divide the rows; raises where `splits` does not divide a row."""
    out, parts = a[:, :1] * b[0] * 0, a.reshape(len(a), splits, -1)
    for row in range(0, len(a) - tile + 1, tile):
        for index, part in enumerate(b.reshape(splits, -1, b.shape[1])):
            out[row : row + tile] += parts[row : row + tile, index] @ part
    return out


make = kb.Tensors.on("cpu")
a, b = make.normal((128, 128)), make.normal((128, 128))
race = kb.configs(matmul, tile=[16, 32, 48, 64, 128], splits=[1, 2, 3, 4])
result = kb.bench(race, a, b, reference=lambda a, b: a @ b, on_error="record", name="matmul")
print(result, f"best: {result.best}", sep="\n")
