// A row that fits the registers of one block, or of one cluster of blocks, is read once. A longer
// one is cut into chunks and read twice.
#include "../support/cuda/common.cuh"
#include "../support/cuda/cluster.cuh"
#include "../support/cuda/packs.cuh"

// fmaxf may skip a NaN: it reaches every output through the sum.
struct Peak : Max {
  __device__ static float of(float a, float b) { return fmaxf(a, b); }
};

// A part of a row: its largest value, and its sum of exp(x - shift()).
struct alignas(8) Summary {
  float peak, sum;

  // A part that is all -inf adds nothing to its row, where -inf - -inf would add NaN.
  __device__ float shift() const { return peak == minus_infinity() ? 0.0f : peak; }
};

// Over a warp whose lanes each take every step-th part.
__device__ inline Summary merge(const Summary* parts, int first, int step, int count) {
  Summary whole = {minus_infinity(), 0.0f};
#pragma unroll 1
  for (int i = first; i < count; i += step) whole.peak = fmaxf(whole.peak, parts[i].peak);
  whole.peak = reduce_lanes<Peak>(whole.peak, WARP);
#pragma unroll 1
  for (int i = first; i < count; i += step)
    whole.sum += parts[i].sum * __expf(parts[i].peak - whole.shift());
  whole.sum = reduce_lanes<Sum>(whole.sum, WARP);
  return whole;
}

__device__ inline Summary across_block(Summary own) {
  __shared__ Summary of_warp[WARP];
  if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = own;
  __syncthreads();
  const int lane = threadIdx.x % WARP;
  const Summary part = lane < blockDim.x / WARP ? of_warp[lane] : Summary{minus_infinity(), 0.0f};
  return merge(&part, 0, 1, 1);
}

// One thread's share of `length` values that blockDim.x threads hold, padded with -inf. Each warp
// exponentiates by its own peak, so that the row's warps need to meet only once.
template <class T, int WIDTH, int VALUES>
struct Share {
  static constexpr int PACKS = VALUES / WIDTH;
  // More values fit the registers only as halves, and are exponentiated twice.
  static constexpr bool KEEPS_POWERS = VALUES <= 32;
  Pack<WIDTH, T> packs[PACKS];
  float powers[KEEPS_POWERS ? VALUES : 1];
  Summary of_warp;
  int length;

  __device__ static int offset(int pack) { return (pack * blockDim.x + threadIdx.x) * WIDTH; }
  __device__ float value(int i) const { return packs[i / WIDTH][i % WIDTH]; }

  __device__ Share(const T* x, int length) : length(length) {
#pragma unroll
    for (int p = 0; p < PACKS; ++p)
      packs[p] = load_or<WIDTH>(offset(p) < length, x + offset(p), minus_infinity());
    float peak = value(0), sum = 0.0f;
#pragma unroll
    for (int i = 1; i < VALUES; ++i) peak = fmaxf(peak, value(i));
    of_warp.peak = reduce_lanes<Peak>(peak, blockDim.x);
    forget_floats(blockIdx.y);
#pragma unroll
    for (int i = 0; i < VALUES; ++i)
      sum += powers[KEEPS_POWERS ? i : 0] = __expf(value(i) - of_warp.shift());
    of_warp.sum = reduce_lanes<Sum>(sum, blockDim.x);
    forget_floats(blockIdx.z);
  }

  // The compiler would keep, and spill, the floats that it has made of the halves. It cannot know
  // that this leaves them as they are.
  __device__ void forget_floats(unsigned zero) {
    if constexpr (!KEEPS_POWERS) {
#pragma unroll
      for (int i = 0; i < VALUES; i += 2) packs[i / WIDTH].words[i % WIDTH / 2] ^= zero;
    }
  }

  __device__ void normalise(T* out, Summary row) const {
    const float own = KEEPS_POWERS ? __expf(of_warp.peak - row.shift()) : 1.0f;
    const float factor = __fdividef(own, row.sum);
#pragma unroll
    for (int p = 0; p < PACKS; ++p)
      if (offset(p) < length)
        store<WIDTH>(out + offset(p), [&](int i) {
          return factor *
                 (KEEPS_POWERS ? powers[p * WIDTH + i] : __expf(packs[p][i] - row.shift()));
        });
  }
};

// Up to a warp, blockDim.x is a power of two and the block has blockDim.y rows.
template <class T, int WIDTH, int VALUES>
__global__ void __launch_bounds__(1024) whole_rows(const T* x, T* out, Index rows, Index n) {
  const Index row = Index(blockIdx.x) * blockDim.y + threadIdx.y;
  const Share<T, WIDTH, VALUES> share(x + row * n, row < rows ? n : 0);
  share.normalise(out + row * n, blockDim.x > WARP ? across_block(share.of_warp) : share.of_warp);
}

// The part of a row that a block holds. The last ones of a cluster may be empty.
struct Chunk {
  Index row, start;
  int length;

  __device__ Chunk(unsigned number, Index n, unsigned chunks, int values) : row(number / chunks) {
    const Index size = blockDim.x * values, column = number % chunks * size;
    start = row * n + column;
    length = min(size, n - column);
  }
};

// Every warp of the cluster sends its summary to every block.
template <class T, int WIDTH, int VALUES>
__global__ void __launch_bounds__(1024) IN_CLUSTERS shared_rows(const T* x, T* out, Index n) {
  __shared__ Inbox<Summary, WARP * CLUSTER> inbox;
  const int lane = threadIdx.x % WARP, warps = blockDim.x / WARP * CLUSTER;
  inbox.open(warps);
  const Chunk chunk(blockIdx.x, n, CLUSTER, VALUES);
  const Share<T, WIDTH, VALUES> share(x + chunk.start, chunk.length);
  await_inboxes();
  if (lane < CLUSTER) inbox.send(lane, threadIdx.x / WARP * CLUSTER + own_rank(), share.of_warp);
  inbox.wait();
  share.normalise(out + chunk.start, merge(inbox.slots, lane, WARP, warps));
}

constexpr int CHUNK_VALUES = 16;

template <class T, int WIDTH>
__global__ void measure_chunks(const T* x, Summary* summaries, Index n, Index chunks) {
  const Chunk chunk(blockIdx.x, n, chunks, CHUNK_VALUES);
  const Summary whole =
      across_block(Share<T, WIDTH, CHUNK_VALUES>(x + chunk.start, chunk.length).of_warp);
  if (threadIdx.x == 0) summaries[blockIdx.x] = whole;
}

template <class T, int WIDTH>
__global__ void normalise_chunks(const T* x, const Summary* summaries, T* out, Index n,
                                 Index chunks) {
  // Backwards, to start on what the first pass left in the cache.
  const Chunk chunk(gridDim.x - 1 - blockIdx.x, n, chunks, CHUNK_VALUES);
  const Share<T, WIDTH, CHUNK_VALUES> share(x + chunk.start, chunk.length);
  const Summary some = merge(summaries + chunk.row * chunks, threadIdx.x, blockDim.x, chunks);
  share.normalise(out + chunk.start, across_block(some));
}
