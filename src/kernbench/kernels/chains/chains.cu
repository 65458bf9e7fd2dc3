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
  }

  __device__ float start(const float* x, Index n, int unit) const {
    return is_forward ? x[blockIdx.x / 2 * n + unit] : 1.0f;
  }
};

constexpr int WALK_THREADS = 256;  // As _THREADS in cuda.py.

// One block per pass, for n <= WIDTH. Its first warp holds the row, one unit per lane. The other
// warps fetch the next batch of layers meanwhile, so that it never waits for device memory.
template <int WIDTH>
__global__ void __launch_bounds__(WALK_THREADS, 1)
    walk_layers(const float* __restrict__ x, const float* __restrict__ weights,
                const float* __restrict__ biases, float* __restrict__ states,
                float* __restrict__ gradients, float* out, float* dx, Index layers, Index m,
                Index n, Index stride) {
  constexpr int BATCH = WIDTH > 8 ? 4096 / (WIDTH * WIDTH) : 48, FETCHERS = WALK_THREADS - WARP;
  // [input][unit], then the bias as a last row. Rows are padded against bank conflicts.
  __shared__ float batches[2][BATCH][WIDTH + 1][WIDTH + 1];
  Pass pass(weights, biases, states, gradients, out, dx, layers, m, n, stride);
  const int unit = threadIdx.x, units = n;

  const auto fetch = [&](Index first) {
    constexpr int LAYER = (WIDTH + 1) * WIDTH, EACH = (BATCH * LAYER + FETCHERS - 1) / FETCHERS;
    const int count = min(layers - first, Index(BATCH)), step = pass.weight_step;
    const float* weight = pass.weights + first * step;
    float fetched[EACH];
#pragma unroll
    for (int e = 0; e < EACH; ++e) {
      const int i = e * FETCHERS + threadIdx.x - WARP;
      const int layer = i / LAYER, row = i % LAYER / WIDTH, column = i % WIDTH;
      const bool is_bias = row == WIDTH, is_there = is_bias ? pass.biases != nullptr : row < units;
      const float* source = is_bias ? pass.biases + (first + layer) * units
                                    : weight + layer * step + row * units;
      fetched[e] = is_there && layer < count && column < units ? source[column] : 0.0f;
    }
#pragma unroll
    for (int e = 0; e < EACH; ++e) {
      const int i = e * FETCHERS + threadIdx.x - WARP;
      const int layer = i / LAYER, row = i % LAYER / WIDTH, column = i % WIDTH;
      const bool flip = !pass.is_forward && row < WIDTH;
      if (layer < BATCH)
        batches[first / BATCH % 2][layer][flip ? column : row][flip ? row : column] = fetched[e];
    }
  };

  float value = unit < units ? pass.start(x, n, unit) : 0.0f;
  const auto apply = [&](Index first) {
    const int count = min(layers - first, Index(BATCH));
    const auto& batch = batches[first / BATCH % 2];
    for (int layer = 0; layer < count; ++layer, pass.saved += pass.saved_step) {
      if (unit < units) pass.saved[unit] = value;
      float sum = 0.0f;
#pragma unroll
      for (int k = 0; k < WIDTH; ++k)
        sum += __shfl_sync(ALL_LANES, value, k) * batch[layer][k][unit % WIDTH];
      value = unit < units ? sum + batch[layer][WIDTH][unit % WIDTH] : 0.0f;
    }
  };

  for (Index first = -BATCH; first < layers; first += BATCH) {
    if (threadIdx.x >= WARP)
      fetch(first + BATCH);
    else if (first >= 0)
      apply(first);
    __syncthreads();
  }
  if (unit < units) pass.result[unit] = value;
}

// One block per pass, for any n.
__global__ void walk_wide_layers(const float* x, const float* weights, const float* biases,
                                 float* states, float* gradients, float* out, float* dx,
                                 Index layers, Index m, Index n, Index stride) {
  Pass pass(weights, biases, states, gradients, out, dx, layers, m, n, stride);
  const Index input_stride = pass.is_forward ? n : 1, unit_stride = pass.is_forward ? 1 : n;
  for (int unit = threadIdx.x; unit < n; unit += blockDim.x)
    (layers ? pass.saved : pass.result)[unit] = pass.start(x, n, unit);
  for (Index layer = 0; layer < layers; ++layer) {
    __syncthreads();
    float* next = layer + 1 < layers ? pass.saved + pass.saved_step : pass.result;
    for (int unit = threadIdx.x; unit < n; unit += blockDim.x) {
      const float* column = pass.weights + layer * pass.weight_step + unit * unit_stride;
      float sum = 0.0f;
#pragma unroll 8
      for (Index k = 0; k < n; ++k) sum += pass.saved[k] * column[k * input_stride];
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
