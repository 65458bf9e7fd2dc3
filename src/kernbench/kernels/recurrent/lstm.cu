// The state has two buffers that steps use in turn, so a step needs only one barrier.
#include "../support/cuda/common.cuh"
#include "../support/cuda/packs.cuh"
#include "sequences.cuh"

enum Gate { CANDIDATE, ADMIT, KEEP, EMIT };

// Moves the cell c on by one step, and gives the hidden state.
__device__ inline float step(const float* gates, float& c) {
  c = sigmoid(gates[ADMIT]) * tanhf(gates[CANDIDATE]) + sigmoid(gates[KEEP]) * c;
  return sigmoid(gates[EMIT]) * tanhf(c);
}

// At a frame of 128 the four gates' weights would take every register, so one gate's are in shared
// memory: FRAME * FRAME floats.
template <class T, int FRAME>
__global__ void __launch_bounds__(2 * FRAME, 1)
    held_weights(const T* __restrict__ x, const T* __restrict__ weight, const T* __restrict__ bias,
                 const T* __restrict__ h0, const T* __restrict__ c0, T* __restrict__ hidden,
                 T* __restrict__ cell, const Index* __restrict__ offsets, Index rows,
                 bool is_reverse) {
  extern __shared__ Pack<4> emit_weights[];
  __shared__ __align__(16) float states[2][FRAME];
  const int unit = own_unit();
  Walk walk(offsets, rows, is_reverse);
  float h = value_or_zero(h0, Index(blockIdx.x) * FRAME + unit);
  float c = value_or_zero(c0, Index(blockIdx.x) * FRAME + unit);
  const auto to_emit = [](int k) -> Pack<4>& { return emit_weights[k * 2 * FRAME + threadIdx.x]; };
  hold_weights<FRAME>(weight + EMIT * FRAME, 4 * FRAME, to_emit);
  const WeightsInRegisters<FRAME> to_candidate(weight + CANDIDATE * FRAME, 4 * FRAME),
      to_admit(weight + ADMIT * FRAME, 4 * FRAME), to_keep(weight + KEEP * FRAME, 4 * FRAME);
  GateInputs<T, 4, FRAME> inputs(x, bias, walk, unit);

  // Two threads know each unit, and each writes one of its outputs.
  T* output = (is_first_of_unit() ? hidden : cell) + walk.row * FRAME + unit;
  for (; walk.steps > 0; --walk.steps, output += walk.direction * FRAME) {
    float *state = states[walk.steps & 1], gates[4];
    if (is_first_of_unit()) state[unit] = h;
    inputs.take(gates, walk);
    __syncthreads();

    gates[CANDIDATE] += to_candidate.times(state);
    gates[ADMIT] += to_admit.times(state);
    gates[KEEP] += to_keep.times(state);
    gates[EMIT] += times_weights<FRAME>(state, to_emit);
    h = step(gates, c);
    *output = T(is_first_of_unit() ? h : c);
  }
}

template <class T>
__global__ void __launch_bounds__(1024)
    any_frame(const T* __restrict__ x, const T* __restrict__ weight, const T* __restrict__ bias,
              const T* __restrict__ h0, const T* __restrict__ c0, T* __restrict__ hidden,
              T* __restrict__ cell, const Index* __restrict__ offsets, Index rows, bool is_reverse,
              Index units) {
  extern __shared__ __align__(16) float frames[];
  const int frame = units, unit = threadIdx.x;
  const bool has_unit = unit < frame;
  Walk walk(offsets, rows, is_reverse);
  float h = has_unit ? value_or_zero(h0, Index(blockIdx.x) * frame + unit) : 0.0f;
  float c = has_unit ? value_or_zero(c0, Index(blockIdx.x) * frame + unit) : 0.0f;

  for (; walk.steps > 0; --walk.steps, walk.row += walk.direction) {
    float *state = frames + (walk.steps & 1) * padded(frame), gates[4] = {};
    state[unit] = h;
    __syncthreads();
    if (!has_unit) continue;
#pragma unroll 8
    for (int k = 0; k < frame; ++k)
      for (int gate = 0; gate < 4; ++gate)
        gates[gate] += state[k] * float(weight[(4 * k + gate) * frame + unit]);
    for (int gate = 0; gate < 4; ++gate) {
      const int column = gate * frame + unit;
      gates[gate] += float(x[walk.row * 4 * frame + column]) + value_or_zero(bias, column);
    }
    h = step(gates, c);
    hidden[walk.row * frame + unit] = T(h);
    cell[walk.row * frame + unit] = T(c);
  }
}
