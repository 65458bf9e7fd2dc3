// A row that fits the registers of one block is read once. A longer one is cut into chunks and
// read twice.
#include "../support/cuda/common.cuh"

// fmaxf may skip a NaN: it reaches every output through the sum.
struct Peak : Max {
  __device__ static float of(float a, float b) { return fmaxf(a, b); }
};

// One thread's share of `length` values that blockDim.x threads hold, padded with -inf.
template <int WIDTH, int VALUES>
struct Share {
  static constexpr int PACKS = VALUES / WIDTH;
  Pack<WIDTH> packs[PACKS];
  int length;

  __device__ static int offset(int pack) { return (pack * blockDim.x + threadIdx.x) * WIDTH; }

  __device__ Share(const float* x, int length) : length(length) {
#pragma unroll
    for (int p = 0; p < PACKS; ++p)
      packs[p] = load_or<WIDTH>(offset(p) < length, x + offset(p), minus_infinity());
  }

  __device__ float& value(int i) { return packs[i / WIDTH].at[i % WIDTH]; }

  __device__ float peak() {
    float peak = value(0);
#pragma unroll
    for (int i = 1; i < VALUES; ++i) peak = fmaxf(peak, value(i));
    return peak;
  }

  // Replaces each value by exp(value - shift), and returns their sum.
  __device__ float exponentiate(float shift) {
    float sum = 0.0f;
#pragma unroll
    for (int i = 0; i < VALUES; ++i) sum += value(i) = __expf(value(i) - shift);
    return sum;
  }

  __device__ void store_scaled(float* out, float factor) {
#pragma unroll
    for (int i = 0; i < VALUES; ++i) value(i) *= factor;
#pragma unroll
    for (int p = 0; p < PACKS; ++p)
      if (offset(p) < length) store(out + offset(p), packs[p]);
  }
};

template <int WIDTH, int VALUES>
__global__ void __launch_bounds__(1024) whole_rows(const float* x, float* out, Index rows, Index n) {
  const Index row = Index(blockIdx.x) * blockDim.y + threadIdx.y;
  Share<WIDTH, VALUES> share(x + row * n, row < rows ? n : 0);
  const float sum = reduce_row<Sum>(share.exponentiate(reduce_row<Peak>(share.peak())));
  share.store_scaled(out + row * n, __fdividef(1.0f, sum));
}

constexpr int CHUNK_VALUES = 16;

struct Chunk {
  Index row, start;
  int length;

  __device__ Chunk(unsigned number, Index n, unsigned chunks) : row(number / chunks) {
    const Index size = blockDim.x * CHUNK_VALUES, column = number % chunks * size;
    start = row * n + column;
    length = min(size, n - column);
  }
};

// Writes each chunk's peak, and its sum of exp(x - peak).
template <int WIDTH>
__global__ void measure_chunks(const float* x, float2* summaries, Index n, Index chunks) {
  const Chunk chunk(blockIdx.x, n, chunks);
  Share<WIDTH, CHUNK_VALUES> share(x + chunk.start, chunk.length);
  const float peak = reduce_row<Peak>(share.peak());
  // A chunk that is all -inf adds nothing to its row, where -inf - -inf would add NaN.
  const float sum = reduce_row<Sum>(share.exponentiate(peak == minus_infinity() ? 0.0f : peak));
  if (threadIdx.x == 0) summaries[blockIdx.x] = make_float2(peak, sum);
}

template <int WIDTH>
__global__ void normalise_chunks(const float* x, const float2* summaries, float* out, Index n,
                                 Index chunks) {
  // Backwards, to start on what the first pass left in the cache.
  const Chunk chunk(gridDim.x - 1 - blockIdx.x, n, chunks);
  Share<WIDTH, CHUNK_VALUES> share(x + chunk.start, chunk.length);
  summaries += chunk.row * chunks;
  float peak = minus_infinity(), sum = 0.0f;
  for (int i = threadIdx.x; i < chunks; i += blockDim.x) peak = fmaxf(peak, summaries[i].x);
  peak = reduce_row<Peak>(peak);
  for (int i = threadIdx.x; i < chunks; i += blockDim.x)
    sum += summaries[i].y * __expf(summaries[i].x - peak);
  share.exponentiate(peak);
  share.store_scaled(out + chunk.start, __fdividef(1.0f, reduce_row<Sum>(sum)));
}
