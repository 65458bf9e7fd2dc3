"""Picks the fastest of 20 configurations on a GPU: python examples/tune_with_triton.py"""

import triton
import triton.language as tl

import kernbench as kb


@triton.jit
def row_sums(x, sums, n, BLOCK: tl.constexpr):
    """Wrong where BLOCK is less than n. It does not compile unless BLOCK is a power of two."""
    columns = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + columns, mask=columns < n, other=0)
    tl.store(sums + tl.program_id(0), tl.sum(row))


def launch(x, sums, block, warps):
    row_sums[(len(x),)](x, sums, x.shape[1], BLOCK=block, num_warps=warps)


make = kb.Tensors.on("cuda").using("torch")
x, sums = make.normal((4096, 1000)), make.empty(4096)
race = kb.configs(launch, block=[512, 1000, 1024, 2048, 4096], warps=[1, 2, 4, 8])
result = kb.bench(race, x, sums, reference=lambda x: x.sum(-1), on_error="record", name="row_sums")
print(result, f"best: {result.best}", sep="\n")
