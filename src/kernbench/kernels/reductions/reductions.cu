// Each block reduces every gridDim.x-th tile of x, and writes one number.
#include "../support/cuda/common.cuh"

template <class Op, int WIDTH>
__global__ void reduce(const float* __restrict__ x, float* __restrict__ out, Index size) {
  constexpr int IN_FLIGHT = 4;
  const Index whole = size - size % WIDTH, step = Index(blockDim.x) * WIDTH;
  float lanes[WIDTH];
  for (int i = 0; i < WIDTH; ++i) lanes[i] = Op::identity();

  for (Index first = blockIdx.x * step * IN_FLIGHT + threadIdx.x * WIDTH; first < whole;
       first += gridDim.x * step * IN_FLIGHT) {
    Pack<WIDTH> packs[IN_FLIGHT];
#pragma unroll
    for (int p = 0; p < IN_FLIGHT; ++p)
      packs[p] = load_or<WIDTH>(first + p * step < whole, x + first + p * step, Op::identity());
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) {
      const float tile = Op::of(Op::of(packs[0].at[i], packs[1].at[i]),
                                Op::of(packs[2].at[i], packs[3].at[i]));
      lanes[i] = Op::of(lanes[i], tile);
    }
  }

  float result = whole + thread_index() < size ? x[whole + thread_index()] : Op::identity();
  for (int i = 0; i < WIDTH; ++i) result = Op::of(result, lanes[i]);
  result = reduce_row<Op>(result);
  if (threadIdx.x == 0) out[blockIdx.x] = result;
}
