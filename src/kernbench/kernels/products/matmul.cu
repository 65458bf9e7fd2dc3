// One block multiplies ROWS rows of a by one strip of columns of b, with ACROSS threads on each
// row of the strip. Narrow strips spread b over the whole card without a second launch.
#include "../support/cuda/common.cuh"

template <int ROWS, int WIDTH, int ACROSS>
__global__ void __launch_bounds__(STRIP_THREADS, 1)
    few_rows(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ out,
             Index m, Index k, Index n, Index strips) {
  constexpr int DOWN = STRIP_THREADS / ACROSS, IN_FLIGHT = 8;
  const Index first_row = Index(blockIdx.x / unsigned(strips)) * ROWS;
  const Index strip = Index(blockIdx.x % unsigned(strips)) * ACROSS * WIDTH;
  const Index column = strip + threadIdx.x % ACROSS * WIDTH;
  const Index depth = column < n ? k : 0;

  float sums[ROWS * WIDTH] = {};
  for (Index top = threadIdx.x / ACROSS; top < depth; top += DOWN * IN_FLIGHT) {
    const int left = min(depth - top, Index(DOWN * IN_FLIGHT));
    Pack<WIDTH> packs[IN_FLIGHT];
    float factors[ROWS][IN_FLIGHT];
#pragma unroll
    for (int p = 0; p < IN_FLIGHT; ++p)
      packs[p] = load_or<WIDTH>(p * DOWN < left, b + (top + p * DOWN) * n + column, 0.0f);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
      const float* row = a + min(first_row + r, m - 1) * k + top;
#pragma unroll
      for (int p = 0; p < IN_FLIGHT; ++p) factors[r][p] = p * DOWN < left ? row[p * DOWN] : 0.0f;
    }
#pragma unroll
    for (int p = 0; p < IN_FLIGHT; ++p)
#pragma unroll
      for (int i = 0; i < ROWS * WIDTH; ++i)
        sums[i] += factors[i / WIDTH][p] * packs[p].at[i % WIDTH];
  }

  fold_block<ROWS * WIDTH, ACROSS, STRIP_THREADS>(sums, [&](int thread, int i, float sum) {
    const Index row = first_row + i / WIDTH, j = strip + thread * WIDTH + i % WIDTH;
    if (row < m && j < n) out[row * n + j] = sum;
  });
}
