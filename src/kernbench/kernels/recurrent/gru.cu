// One block walks one sequence from end to end. T is the stored type; arithmetic is in float.
#include <cuda_fp16.h>

#include "../support/cuda/common.cuh"

enum Gate { UPDATE, RESET, CANDIDATE };

// This block's rows, in the order they are visited.
struct Walk {
  Index row, steps;
  int direction;

  __device__ Walk(const Index* offsets, Index rows, bool is_reverse) {
    const Span span = Span::clamped(offsets[blockIdx.x], offsets[blockIdx.x + 1], rows);
    row = is_reverse ? span.first + span.length - 1 : span.first;
    steps = span.length;
    direction = is_reverse ? -1 : 1;
  }
};

// The weights of input k for one gate. The candidate's are a second block after both others'.
template <class T>
__device__ const T* weight_row(const T* weight, int gate, int k, int frame) {
  return weight + (gate == CANDIDATE ? 2 * frame + k : 2 * k + gate) * frame;
}

template <class T>
__device__ float value_or_zero(const T* values, Index i) {
  return values ? float(values[i]) : 0.0f;
}

__device__ inline float next_state(float h, float update, float candidate, bool origin_mode) {
  if (origin_mode) update = -update;
  return sigmoid(-update) * h + sigmoid(update) * tanhf(candidate);
}

// A thread holds, for each gate, the weights from an eighth of the inputs to four units. That
// balances its reads of the state from shared memory against the shuffles that join the eighths.
template <int FRAME>
struct HeldWeights {
  static constexpr int PACKS = FRAME / 32;
  float of[PACKS * 4][4];

  __device__ static int first_unit() { return threadIdx.x / WARP * 16 + threadIdx.x % 4 * 4; }
  __device__ static int first_input(int pack) { return pack * 32 + threadIdx.x % WARP / 4 * 4; }
  // The unit whose sum fold_warp leaves with this thread, and with one other.
  __device__ static int unit() { return first_unit() + threadIdx.x % WARP / 8; }

  template <class T>
  __device__ HeldWeights(const T* weight, Gate gate) {
#pragma unroll
    for (int k = 0; k < PACKS * 4; ++k) {
      const int input = first_input(k / 4) + k % 4;
      const Pack<4, T> pack = load<4>(weight_row(weight, gate, input, FRAME) + first_unit());
#pragma unroll
      for (int i = 0; i < 4; ++i) of[k][i] = float(pack.at[i]);
    }
  }

  __device__ float times(const float* state) const {
    float sums[4] = {};
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
      const Pack<4> inputs = load<4>(state + first_input(p));
#pragma unroll
      for (int k = 0; k < 4; ++k)
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[i] += inputs.at[k] * of[p * 4 + k][i];
    }
    fold_warp<4, 4>(sums);
    return sums[0];
  }
};

template <class T, int FRAME>
__global__ void __launch_bounds__(2 * FRAME, 1)
    weights_in_registers(const T* __restrict__ x, const T* __restrict__ weight,
                         const T* __restrict__ bias, const T* __restrict__ h0,
                         const Index* __restrict__ offsets, T* __restrict__ hidden, Index rows,
                         bool is_reverse, bool origin_mode) {
  __shared__ __align__(16) float state[FRAME], reset_state[FRAME];
  const int unit = HeldWeights<FRAME>::unit();
  const bool writes = threadIdx.x % 8 < 4;
  const Walk walk(offsets, rows, is_reverse);
  float h = value_or_zero(h0, Index(blockIdx.x) * FRAME + unit), shift[3];
  for (int gate = 0; gate < 3; ++gate) shift[gate] = value_or_zero(bias, gate * FRAME + unit);
  const HeldWeights<FRAME> to_reset(weight, RESET), to_update(weight, UPDATE),
      to_candidate(weight, CANDIDATE);

  x += walk.row * 3 * FRAME + unit;
  hidden += walk.row * FRAME + unit;
  T ahead[3] = {};
  if (walk.steps > 0)
    for (int gate = 0; gate < 3; ++gate) ahead[gate] = x[gate * FRAME];

  for (Index left = walk.steps; left > 0; --left) {
    if (writes) state[unit] = h;
    float input[3];
    for (int gate = 0; gate < 3; ++gate) input[gate] = float(ahead[gate]) + shift[gate];
    x += walk.direction * 3 * FRAME;
    if (left > 1)  // The next row arrives while this one is worked on.
      for (int gate = 0; gate < 3; ++gate) ahead[gate] = x[gate * FRAME];
    __syncthreads();

    const float reset = input[RESET] + to_reset.times(state);
    const float update = input[UPDATE] + to_update.times(state);
    if (writes) reset_state[unit] = sigmoid(reset) * h;
    __syncthreads();

    h = next_state(h, update, input[CANDIDATE] + to_candidate.times(reset_state), origin_mode);
    if (writes) *hidden = T(h);
    hidden += walk.direction * FRAME;
  }
}

template <class T>
__global__ void __launch_bounds__(1024)
    any_frame(const T* __restrict__ x, const T* __restrict__ weight, const T* __restrict__ bias,
              const T* __restrict__ h0, const Index* __restrict__ offsets, T* __restrict__ hidden,
              Index rows, bool is_reverse, bool origin_mode, Index units) {
  extern __shared__ __align__(16) float frames[];
  // Padded to whole warps, because the compiler reads a frame's last values as a wider pack.
  const int frame = units, padded = (frame + WARP - 1) / WARP * WARP;
  float *state = frames, *reset_state = frames + padded, *update = frames + 2 * padded;
  Walk walk(offsets, rows, is_reverse);

  const auto gate_input = [&](Gate gate, int unit, const float* from) {
    float sum = 0.0f;
#pragma unroll 16
    for (int k = 0; k < frame; ++k) sum += from[k] * float(weight_row(weight, gate, k, frame)[unit]);
    const int column = gate * frame + unit;
    return float(x[walk.row * 3 * frame + column]) + value_or_zero(bias, column) + sum;
  };

  for (int unit = threadIdx.x; unit < frame; unit += blockDim.x)
    state[unit] = value_or_zero(h0, Index(blockIdx.x) * frame + unit);
  for (; walk.steps > 0; --walk.steps, walk.row += walk.direction) {
    __syncthreads();
    for (int unit = threadIdx.x; unit < frame; unit += blockDim.x) {
      update[unit] = gate_input(UPDATE, unit, state);
      reset_state[unit] = sigmoid(gate_input(RESET, unit, state)) * state[unit];
    }
    __syncthreads();
    for (int unit = threadIdx.x; unit < frame; unit += blockDim.x) {
      const float candidate = gate_input(CANDIDATE, unit, reset_state);
      state[unit] = next_state(state[unit], update[unit], candidate, origin_mode);
      hidden[walk.row * frame + unit] = T(state[unit]);
    }
  }
}
