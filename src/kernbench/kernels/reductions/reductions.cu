// Each block reduces every gridDim.x-th tile of x to one number.
#include "../support/cuda/common.cuh"
#include "../support/cuda/cluster.cuh"
#include "../support/cuda/packs.cuh"

constexpr int MOST_THREADS = 512, MOST_PARTS = 288;  // As in cuda.py.

// Only the first warp gets the result.
template <class Op, int WIDTH, int THREADS, class T>
__device__ float reduce_tiles(const T* x, Index size) {
  constexpr int IN_FLIGHT = 4, STEP = THREADS * WIDTH;
  const Index whole = size & -WIDTH, stride = Index(gridDim.x) * STEP;
  const Index straggler = whole + thread_index();
  const float last = WIDTH > 1 && straggler < size ? float(x[straggler]) : Op::identity();
  float lanes[WIDTH];
  for (int i = 0; i < WIDTH; ++i) lanes[i] = Op::identity();

#pragma unroll 1
  for (Index first = thread_index() * WIDTH; first < whole; first += stride * IN_FLIGHT) {
    Pack<WIDTH, T> packs[IN_FLIGHT];
#pragma unroll
    for (int p = 0; p < IN_FLIGHT; ++p)
      packs[p] = load_or<WIDTH>(first + p * stride < whole, x + first + p * stride, Op::identity());
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) {
      const float tile = Op::of(Op::of(packs[0][i], packs[1][i]), Op::of(packs[2][i], packs[3][i]));
      lanes[i] = Op::of(lanes[i], tile);
    }
  }

  float result = last;
  for (int i = 0; i < WIDTH; ++i) result = Op::of(result, lanes[i]);
  __shared__ __align__(16) float of_warp[THREADS / WARP];
  result = reduce_lanes<Op>(result, WARP);
  if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = result;
  __syncthreads();
  if (threadIdx.x >= WARP) return result;
  constexpr int FOURS = THREADS / WARP / 4;
  const Pack<4> four = load<4>(of_warp + threadIdx.x % FOURS * 4);
  return reduce_lanes<Op>(Op::of(Op::of(four[0], four[1]), Op::of(four[2], four[3])), FOURS);
}

template <class Op, class T, int WIDTH, class Result, int THREADS>
__global__ void __launch_bounds__(THREADS, 2)
    by_blocks(const T* __restrict__ x, Result* __restrict__ out, Index size) {
  const float result = reduce_tiles<Op, WIDTH, THREADS>(x, size);
  if (threadIdx.x == 0) out[blockIdx.x] = Result(result);
}

// One warp joins the results of by_blocks.
template <class Op, class Result>
__global__ void join(const float* __restrict__ parts, Result* __restrict__ out, Index count) {
  float own[MOST_PARTS / WARP], result = Op::identity();
#pragma unroll
  for (int p = 0; p < MOST_PARTS / WARP; ++p) {
    const int i = p * WARP + threadIdx.x;
    own[p] = i < int(count) ? parts[i] : Op::identity();
  }
#pragma unroll
  for (int p = 0; p < MOST_PARTS / WARP; ++p) result = Op::of(result, own[p]);
  result = reduce_lanes<Op>(result, WARP);
  if (threadIdx.x == 0) *out = Result(result);
}

// The grid is one cluster, whose first block joins the results.
template <class Op, class T, int WIDTH>
__global__ void __launch_bounds__(MOST_THREADS, 2) IN_CLUSTERS
    shared_array(const T* __restrict__ x, T* __restrict__ out, Index size) {
  __shared__ Inbox<float2, CLUSTER> inbox;
  inbox.open(CLUSTER);
  float result = reduce_tiles<Op, WIDTH, MOST_THREADS>(x, size);
  if (join_in_first_block<Op, 1>(inbox, result)) *out = T(result);
}
