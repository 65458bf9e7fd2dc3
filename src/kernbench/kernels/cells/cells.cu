// One element of the state per thread. A null previous state means the first step, and null
// peephole weights mean no peepholes.
#include "../support/cuda/common.cuh"

__global__ void lstm(const float* gates, const float* c_prev, const float* wp, float* c, float* h,
                     Index d) {
  const Index i = thread_index();
  if (i >= d) return;
  // Every load comes before the first use, so that they wait for memory together.
  const float candidate = gates[i], admit = gates[d + i], emit = gates[3 * d + i];
  const float keep = c_prev ? gates[2 * d + i] : 0.0f, before = c_prev ? c_prev[i] : 0.0f;
  const float peep_admit = wp && c_prev ? wp[i] : 0.0f, peep_keep = wp && c_prev ? wp[d + i] : 0.0f;
  const float peep_emit = wp ? wp[2 * d + i] : 0.0f;

  const float cell = sigmoid(wp ? admit + peep_admit * before : admit) * tanhf(candidate) +
                     sigmoid(wp ? keep + peep_keep * before : keep) * before;
  c[i] = cell;
  h[i] = sigmoid(wp ? emit + peep_emit * cell : emit) * tanhf(cell);
}

__global__ void gru_reset(const float* gates, const float* h_prev, float* out, Index d) {
  const Index i = thread_index();
  if (i < d) out[i] = sigmoid(gates[d + i]) * h_prev[i];
}

__global__ void gru_update(const float* gates, const float* h_prev, float* out, Index d) {
  const Index i = thread_index();
  if (i >= d) return;
  const float update = gates[i], candidate = gates[2 * d + i], before = h_prev ? h_prev[i] : 0.0f;
  out[i] = sigmoid(update) * tanhf(candidate) + sigmoid(-update) * before;
}
