// One block multiplies ROWS rows of a by one strip of columns of b, with ACROSS threads on each
// row of the strip. Narrow strips spread b over the whole card without a second launch.
#include "../support/cuda/common.cuh"
#include "../support/cuda/packs.cuh"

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
        sums[i] += factors[i / WIDTH][p] * packs[p][i % WIDTH];
  }

  __shared__ float of_warp[STRIP_THREADS / WARP][ACROSS * ROWS * WIDTH];
  fold_block<ROWS * WIDTH, ACROSS, STRIP_THREADS>(sums, of_warp, [&](int thread, int i, float sum) {
    const Index row = first_row + i / WIDTH, j = strip + thread * WIDTH + i % WIDTH;
    if (row < m && j < n) out[row * n + j] = sum;
  });
}

constexpr int THREADS = 512;  // As _TILED_THREADS in cuda.py.

// For a wide b. A strip is 32 columns, and each warp takes tiles of 32 of its rows in turn. The
// tile's part of a goes through shared memory, from where a thread reads four rows at once.
template <int ROWS>
__global__ void __launch_bounds__(THREADS, 1)
    tiled_rows(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ out,
               Index m, Index k, Index n) {
  constexpr int ACROSS = 8, DOWN = WARP / ACROSS, IN_FLIGHT = WARP / DOWN;
  __shared__ __align__(16) float of_warp[THREADS / WARP][ROWS * WARP];
  float* const factors = of_warp[threadIdx.x / WARP];  // [ROWS / 4][WARP][4]
  const int lane = threadIdx.x % WARP, down = lane / ACROSS;
  const Index strip = Index(blockIdx.x) * ACROSS * 4, column = strip + lane % ACROSS * 4;
  b += down * n + min(column, n - 4);

  float sums[ROWS * 4] = {};
  for (Index top = threadIdx.x - lane; top < k; top += THREADS) {
    const int left = min(k - top, Index(WARP));
    Pack<4> packs[IN_FLIGHT];
#pragma unroll
    for (int p = 0; p < IN_FLIGHT; ++p)
      packs[p] = load_or<4>(p * DOWN + down < left, b + (top + p * DOWN) * n, 0.0f);
#pragma unroll
    for (int r = 0; r < ROWS; r += 4)
      store<4>(factors + r * WARP + lane * 4, [&](int i) {
        return r + i < m && lane < left ? a[(r + i) * k + top + lane] : 0.0f;
      });
    __syncwarp();
#pragma unroll
    for (int p = 0; p < IN_FLIGHT; ++p)
#pragma unroll
      for (int r = 0; r < ROWS; r += 4) {
        const Pack<4> four = load<4>(factors + r * WARP + (p * DOWN + down) * 4);
#pragma unroll
        for (int i = 0; i < 16; ++i) sums[r * 4 + i] += four[i / 4] * packs[p][i % 4];
      }
    __syncwarp();
  }

  fold_block<ROWS * 4, ACROSS, THREADS>(sums, of_warp, [&](int thread, int i, float sum) {
    const Index j = strip + thread * 4 + i % 4;
    if (i / 4 < m && j < n) out[i / 4 * n + j] = sum;
  });
}
