// The chains fused. Every step is computed, forward and backward.
#include "../support/cuda/common.cuh"

__global__ void scale_chain(const float* x, float scale, float bias, Index steps, float* out,
                            float* dx, Index size) {
  const Index i = thread_index();
  if (i >= size) return;
  float value = x[i], gradient = 1.0f;
#pragma unroll 16
  for (Index step = 0; step < steps; ++step) {
    value = value * scale + bias;
    gradient *= scale;
  }
  out[i] = value;
  dx[i] = gradient;
}

// One row of x on its way up through the layers, or of the gradient on its way down. The layers
// are linear, so the way down needs nothing from the way up, and they run side by side.
struct Pass {
  bool is_forward;
  const float *weights, *biases;  // of the first layer visited
  float *saved, *result;          // the row as it enters that layer, and after the last
  Index weight_step, saved_step;  // from one layer to the next
  int input_stride, unit_stride;  // within a layer's weights

  __device__ Pass(const float* all_weights, const float* all_biases, float* states,
                  float* gradients, float* out, float* dx, Index layers, Index m, Index n,
                  Index stride) {
    is_forward = blockIdx.x % 2 == 0;
    const Index row = blockIdx.x / 2, first = is_forward ? 0 : layers - 1;
    weights = all_weights + first * stride;
    biases = is_forward ? all_biases : nullptr;
    saved = (is_forward ? states : gradients) + (first * m + row) * n;
    result = (is_forward ? out : dx) + row * n;
    weight_step = is_forward ? stride : -stride;
    saved_step = is_forward ? m * n : -m * n;
    input_stride = is_forward ? n : 1;
    unit_stride = is_forward ? 1 : n;
  }

  __device__ float start(const float* x, Index n, int unit) const {
    return is_forward ? x[blockIdx.x / 2 * n + unit] : 1.0f;
  }
};

// One warp per pass, one unit per lane, for n <= WIDTH.
template <int WIDTH>
__global__ void __launch_bounds__(WARP)
    walk_layers(const float* __restrict__ x, const float* __restrict__ weights,
                const float* __restrict__ biases, float* __restrict__ states,
                float* __restrict__ gradients, float* out, float* dx, Index layers, Index m,
                Index n, Index stride) {
  constexpr int AHEAD = 4;  // Layers whose weights are on their way while one is applied.
  Pass pass(weights, biases, states, gradients, out, dx, layers, m, n, stride);
  const int unit = threadIdx.x, units = n;
  const bool is_live = unit < units;
  float value = is_live ? pass.start(x, n, unit) : 0.0f;
  float columns[AHEAD][WIDTH] = {}, shifts[AHEAD] = {};

  const auto fetch = [&](int slot, Index layer) {
    if (!is_live || layer >= layers) return;
    const float* column = pass.weights + layer * pass.weight_step + unit * pass.unit_stride;
#pragma unroll
    for (int k = 0; k < WIDTH; ++k)
      if (k < units) columns[slot][k] = column[k * pass.input_stride];
    if (pass.biases) shifts[slot] = pass.biases[layer * n + unit];
  };

#pragma unroll
  for (int slot = 0; slot < AHEAD; ++slot) fetch(slot, slot);
  for (Index layer = 0; layer < layers; layer += AHEAD) {
#pragma unroll
    for (int slot = 0; slot < AHEAD; ++slot) {
      if (layer + slot >= layers) break;
      if (is_live) pass.saved[unit] = value;
      pass.saved += pass.saved_step;
      float sum = 0.0f;
#pragma unroll
      for (int k = 0; k < WIDTH; ++k) sum += __shfl_sync(ALL_LANES, value, k) * columns[slot][k];
      value = is_live ? sum + shifts[slot] : 0.0f;
      if (stride) fetch(slot, layer + slot + AHEAD);
    }
  }
  if (is_live) pass.result[unit] = value;
}

// One block per pass, for any n.
__global__ void walk_wide_layers(const float* x, const float* weights, const float* biases,
                                 float* states, float* gradients, float* out, float* dx,
                                 Index layers, Index m, Index n, Index stride) {
  Pass pass(weights, biases, states, gradients, out, dx, layers, m, n, stride);
  for (int unit = threadIdx.x; unit < n; unit += blockDim.x)
    (layers ? pass.saved : pass.result)[unit] = pass.start(x, n, unit);
  for (Index layer = 0; layer < layers; ++layer) {
    __syncthreads();
    float* next = layer + 1 < layers ? pass.saved + pass.saved_step : pass.result;
    for (int unit = threadIdx.x; unit < n; unit += blockDim.x) {
      const float* column = pass.weights + layer * pass.weight_step + Index(unit) * pass.unit_stride;
      float sum = 0.0f;
#pragma unroll 8
      for (Index k = 0; k < n; ++k) sum += pass.saved[k] * column[k * pass.input_stride];
      next[unit] = pass.biases ? sum + pass.biases[layer * n + unit] : sum;
    }
    pass.saved = next;
  }
}

// dw = states^T @ gradients for each layer, by blockDim.x threads an element. db is one more row
// of it, as if the states had a column of ones.
__global__ void weight_gradients(const float* states, const float* gradients, float* dw, float* db,
                                 Index layers, Index rows, Index n) {
  const Index element = Index(blockIdx.x) * blockDim.y + threadIdx.y;
  const Index layer = element / ((n + 1) * n), i = element / n % (n + 1), j = element % n;
  float sum = 0.0f;
  if (layer < layers)
    for (Index row = layer * rows + threadIdx.x; row < (layer + 1) * rows; row += blockDim.x)
      sum += (i < n ? states[row * n + i] : 1.0f) * gradients[row * n + j];
  sum = reduce_row<Sum>(sum);
  if (threadIdx.x > 0 || layer >= layers) return;
  if (i < n)
    dw[(layer * n + i) * n + j] = sum;
  else if (db)
    db[layer * n + j] = sum;
}
