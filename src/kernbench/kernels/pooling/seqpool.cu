// One block sums one strip of columns of one sequence, with ACROSS threads on each row.
#include "../support/cuda/common.cuh"

// Without offsets the sequences are slabs of equal height, and stand for `counted` rows each.
template <int WIDTH, int ACROSS>
__global__ void __launch_bounds__(STRIP_THREADS)
    pool(const float* __restrict__ x, const Index* __restrict__ offsets, float* __restrict__ out,
         Index rows, Index columns, Index strips, Index slab, Index counted, float power) {
  constexpr int DOWN = STRIP_THREADS / ACROSS, IN_FLIGHT = 8;
  const Index sequence = blockIdx.x / unsigned(strips);
  const Index strip = Index(blockIdx.x % unsigned(strips)) * ACROSS * WIDTH;
  const Index column = strip + threadIdx.x % ACROSS * WIDTH;
  const Span span = offsets ? Span::clamped(offsets[sequence], offsets[sequence + 1], rows)
                            : Span::clamped(sequence * slab, (sequence + 1) * slab, rows);
  const Index height = column < columns ? span.length : 0;
  x += span.first * columns + column;

  float sums[WIDTH] = {};
  for (Index top = threadIdx.x / ACROSS; top < height; top += DOWN * IN_FLIGHT) {
    Pack<WIDTH> packs[IN_FLIGHT];
#pragma unroll
    for (int p = 0; p < IN_FLIGHT; ++p)
      packs[p] = load_or<WIDTH>(top + p * DOWN < height, x + (top + p * DOWN) * columns, 0.0f);
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) {
      float tile = packs[0].at[i];
#pragma unroll
      for (int p = 1; p < IN_FLIGHT; ++p) tile += packs[p].at[i];
      sums[i] += tile;
    }
  }

  const float count = max(offsets ? span.length : counted, 1LL);
  const float divisor = power == 0.0f ? 1.0f : power == 1.0f ? count : sqrtf(count);
  fold_block<WIDTH, ACROSS, STRIP_THREADS>(sums, [&](int thread, int i, float sum) {
    const Index j = strip + thread * WIDTH + i;
    if (j < columns) out[sequence * columns + j] = sum / divisor;
  });
}
