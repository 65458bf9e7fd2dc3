// Device code that the families share.

using Index = long long;

constexpr int WARP = 32;
constexpr int STRIP_THREADS = 256;  // As THREADS in strips.py.
constexpr unsigned ALL_LANES = 0xffffffffu;

__device__ inline Index thread_index() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }

__device__ inline float minus_infinity() { return __int_as_float(0xff800000); }

__device__ inline float sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }

struct Sum {
  __device__ static float identity() { return 0.0f; }
  __device__ static float of(float a, float b) { return a + b; }
};

// Unlike fmaxf, it keeps NaN.
struct Max {
  __device__ static float identity() { return minus_infinity(); }
  __device__ static float of(float a, float b) {
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#else
    return a > b || a != a ? a : b;
#endif
  }
};

// Gives every thread the result over its group of `lanes`, a power of two, or at most its warp.
template <class Op>
__device__ float reduce_lanes(float value, int lanes) {
#pragma unroll
  for (int gap = WARP / 2; gap > 0; gap /= 2)
    if (gap < lanes) value = Op::of(value, __shfl_xor_sync(ALL_LANES, value, gap));
  return value;
}

// Gives every thread the result over its row of the block. blockDim.x is a power of two, and
// above a warp the block has one row. Call it once per kernel for each Op.
template <class Op>
__device__ float reduce_row(float value) {
  value = reduce_lanes<Op>(value, blockDim.x);
  if (blockDim.x <= WARP) return value;

  __shared__ float of_warp[WARP];
  const int lane = threadIdx.x % WARP;
  if (lane == 0) of_warp[threadIdx.x / WARP] = value;
  __syncthreads();
  return reduce_lanes<Op>(lane < blockDim.x / WARP ? of_warp[lane] : Op::identity(), WARP);
}

// Sums COUNT values over the lanes of a warp that agree modulo STRIDE. Partners keep half of the
// values each, which takes about COUNT shuffles instead of COUNT per round. Afterwards values[i]
// is the sum of number `returned + i`, for i below max(1, COUNT * STRIDE / WARP).
template <int COUNT, int STRIDE, int GAP = WARP / 2>
__device__ int fold_warp(float* values) {
  if constexpr (GAP < STRIDE) {
    return 0;
  } else if constexpr (COUNT == 1) {
    values[0] += __shfl_xor_sync(ALL_LANES, values[0], GAP);
    return fold_warp<1, STRIDE, GAP / 2>(values);
  } else {
    constexpr int HALF = COUNT / 2;
    const bool upper = threadIdx.x & GAP;
#pragma unroll
    for (int i = 0; i < HALF; ++i) {
      const float low = values[i], high = values[HALF + i];
      values[i] = (upper ? high : low) + __shfl_xor_sync(ALL_LANES, upper ? low : high, GAP);
    }
    return (upper ? HALF : 0) + fold_warp<HALF, STRIDE, GAP / 2>(values);
  }
}

// Sums COUNT values over the THREADS threads of a block that agree modulo STRIDE, and calls
// write(thread modulo STRIDE, number of the value, sum) once for each. of_warp is shared memory.
template <int COUNT, int STRIDE, int THREADS, class Write>
__device__ void fold_block(float* values, float (*of_warp)[STRIDE * COUNT], Write write) {
  constexpr int KEPT = COUNT * STRIDE > WARP ? COUNT * STRIDE / WARP : 1;
  constexpr int COPIES = COUNT * STRIDE < WARP ? WARP / (COUNT * STRIDE) : 1;
  const int first = fold_warp<COUNT, STRIDE>(values);
  if (threadIdx.x / STRIDE % COPIES == 0) {
#pragma unroll
    for (int i = 0; i < KEPT; ++i)
      of_warp[threadIdx.x / WARP][threadIdx.x % STRIDE * COUNT + first + i] = values[i];
  }
  __syncthreads();
#pragma unroll
  for (int base = 0; base < STRIDE * COUNT; base += THREADS) {
    const int slot = base + threadIdx.x;
    if (slot >= STRIDE * COUNT) break;
    float sum = 0.0f;
#pragma unroll
    for (int warp = 0; warp < THREADS / WARP; ++warp) sum += of_warp[warp][slot];
    write(slot / COUNT, slot % COUNT, sum);
  }
}

// The rows of one sequence, held inside the array whatever the offsets say.
struct Span {
  Index first, length;

  __device__ static Span clamped(Index start, Index stop, Index rows) {
    const Index first = min(max(start, 0LL), rows);
    return {first, min(max(stop, first), rows) - first};
  }
};
