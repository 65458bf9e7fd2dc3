// One block sums one strip of columns of one sequence, with ACROSS threads on each row.
#include "../support/cuda/common.cuh"
#include "../support/cuda/cluster.cuh"
#include "../support/cuda/packs.cuh"

// Calls write(column, sum) for each column of the strip, also for those beyond x.
template <int WIDTH, int ACROSS, class T, class Write>
__device__ void sum_strip(const T* x, Span span, Index columns, Index strip, Write write) {
  constexpr int DOWN = STRIP_THREADS / ACROSS, IN_FLIGHT = WIDTH == 1 ? 16 : 8;
  const Index column = (strip * ACROSS + threadIdx.x % ACROSS) * WIDTH, step = DOWN * columns;
  const int top = threadIdx.x / ACROSS;
  x += (span.first + top) * columns + column;

  float sums[WIDTH] = {};
#pragma unroll 1
  for (Index rest = column < columns ? span.length - top : 0; rest > 0; rest -= DOWN * IN_FLIGHT) {
    const int left = min(rest, Index(DOWN * IN_FLIGHT));
    Pack<WIDTH, T> packs[IN_FLIGHT];
#pragma unroll
    for (int p = 0; p < IN_FLIGHT; ++p, x += step) packs[p] = load_or<WIDTH>(p * DOWN < left, x, 0);
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) {
      float tile = packs[0][i];
#pragma unroll
      for (int p = 1; p < IN_FLIGHT; ++p) tile += packs[p][i];
      sums[i] += tile;
    }
  }

  __shared__ float of_warp[STRIP_THREADS / WARP][ACROSS * WIDTH];
  fold_block<WIDTH, ACROSS, STRIP_THREADS>(sums, of_warp, [&](int thread, int i, float sum) {
    write((strip * ACROSS + thread) * WIDTH + i, sum);
  });
}

__device__ inline float divided(float sum, Index rows, float power) {
  if (power == 0.0f) return sum;
  const float count = max(rows, 1LL);
  return sum / (power == 1.0f ? count : sqrtf(count));
}

// Without offsets the sequences are slabs of equal height, and stand for `counted` rows each.
template <class T, int WIDTH, int ACROSS, class Result>
__global__ void __launch_bounds__(STRIP_THREADS, 2)
    pool(const T* __restrict__ x, const Index* __restrict__ offsets, Result* __restrict__ out,
         Index rows, Index columns, Index strips, Index slab, Index counted, float power) {
  const unsigned sequence = gridDim.x == strips ? 0 : blockIdx.x / unsigned(strips);
  const unsigned strip = blockIdx.x - sequence * unsigned(strips);
  const Span span = offsets ? Span::clamped(offsets[sequence], offsets[sequence + 1], rows)
                            : Span{sequence * slab, min(slab, rows - sequence * slab)};
  sum_strip<WIDTH, ACROSS>(x, span, columns, strip, [&](Index column, float sum) {
    if (column < columns)
      out[sequence * columns + column] =
          Result(divided(sum, offsets ? span.length : counted, power));
  });
}

// For one tall and narrow sequence. A cluster shares a strip, and its first block adds the parts.
template <class T, int WIDTH, int ACROSS>
__global__ void __launch_bounds__(STRIP_THREADS, 2) IN_CLUSTERS
    shared_strips(const T* __restrict__ x, T* __restrict__ out, Index rows, Index columns,
                  Index slab, float power) {
  constexpr int STRIP = WIDTH * ACROSS;
  __shared__ Inbox<float2, STRIP * CLUSTER> inbox;
  inbox.open(STRIP * CLUSTER);
  const Span span = {own_rank() * slab, min(slab, rows - own_rank() * slab)};
  Index own_column = columns;
  float sum = 0.0f;
  sum_strip<WIDTH, ACROSS>(x, span, columns, blockIdx.x / CLUSTER, [&](Index column, float part) {
    own_column = column;
    sum = part;
  });
  if (join_in_first_block<Sum, STRIP>(inbox, sum) && own_column < columns)
    out[own_column] = T(divided(sum, rows, power));
}
