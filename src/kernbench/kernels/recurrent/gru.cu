#include "../support/cuda/common.cuh"
#include "../support/cuda/packs.cuh"
#include "sequences.cuh"

enum Gate { UPDATE, RESET, CANDIDATE };

// The weights of input k for one gate. The candidate's are a second block after both others'.
template <class T>
__device__ const T* weight_row(const T* weight, int gate, int k, int frame) {
  return weight + (gate == CANDIDATE ? 2 * frame + k : 2 * k + gate) * frame;
}

__device__ inline float next_state(float h, float update, float candidate, bool origin_mode) {
  if (origin_mode) update = -update;
  return sigmoid(-update) * h + sigmoid(update) * tanhf(candidate);
}

template <class T, int FRAME>
__global__ void __launch_bounds__(2 * FRAME, 1)
    held_weights(const T* __restrict__ x, const T* __restrict__ weight, const T* __restrict__ bias,
                 const T* __restrict__ h0, T* __restrict__ hidden, bool origin_mode,
                 const Index* __restrict__ offsets, Index rows, bool is_reverse) {
  __shared__ __align__(16) float state[FRAME], reset_state[FRAME];
  const int unit = own_unit();
  Walk walk(offsets, rows, is_reverse);
  float h = value_or_zero(h0, Index(blockIdx.x) * FRAME + unit);
  // Before the weights fill the registers, or the compiler works addresses out in every step.
  GateInputs<T, 3, FRAME> inputs(x, bias, walk, unit);
  const WeightsInRegisters<FRAME> to_reset(weight_row(weight, RESET, 0, FRAME), 2 * FRAME),
      to_update(weight_row(weight, UPDATE, 0, FRAME), 2 * FRAME),
      to_candidate(weight_row(weight, CANDIDATE, 0, FRAME), FRAME);

  hidden += walk.row * FRAME + unit;
  for (; walk.steps > 0; --walk.steps, hidden += walk.direction * FRAME) {
    if (is_first_of_unit()) state[unit] = h;
    float input[3];
    inputs.take(input, walk);
    __syncthreads();

    const float reset = input[RESET] + to_reset.times(state);
    const float update = input[UPDATE] + to_update.times(state);
    if (is_first_of_unit()) reset_state[unit] = sigmoid(reset) * h;
    __syncthreads();

    h = next_state(h, update, input[CANDIDATE] + to_candidate.times(reset_state), origin_mode);
    if (is_first_of_unit()) *hidden = T(h);
  }
}

template <class T>
__global__ void __launch_bounds__(1024)
    any_frame(const T* __restrict__ x, const T* __restrict__ weight, const T* __restrict__ bias,
              const T* __restrict__ h0, T* __restrict__ hidden, bool origin_mode,
              const Index* __restrict__ offsets, Index rows, bool is_reverse, Index units) {
  extern __shared__ __align__(16) float frames[];
  const int frame = units, unit = threadIdx.x;
  const bool has_unit = unit < frame;
  float *state = frames, *reset_state = frames + padded(frame);
  Walk walk(offsets, rows, is_reverse);
  float h = has_unit ? value_or_zero(h0, Index(blockIdx.x) * frame + unit) : 0.0f;

  const auto gate_input = [&](Gate gate, const float* from) {
    if (!has_unit) return 0.0f;
    float sum = 0.0f;
#pragma unroll 16
    for (int k = 0; k < frame; ++k)
      sum += from[k] * float(weight_row(weight, gate, k, frame)[unit]);
    const int column = gate * frame + unit;
    return float(x[walk.row * 3 * frame + column]) + value_or_zero(bias, column) + sum;
  };

  for (; walk.steps > 0; --walk.steps, walk.row += walk.direction) {
    state[unit] = h;
    __syncthreads();
    const float update = gate_input(UPDATE, state);
    reset_state[unit] = sigmoid(gate_input(RESET, state)) * h;
    __syncthreads();
    h = next_state(h, update, gate_input(CANDIDATE, reset_state), origin_mode);
    if (has_unit) hidden[walk.row * frame + unit] = T(h);
  }
}
