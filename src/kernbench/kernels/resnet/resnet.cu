// The layers of ResNet-50, on images whose channels come last.
#include "../support/cuda/common.cuh"

// As in cuda.py: a block's square of pixels and output channels, the terms of the sum that it adds
// in each step, and its threads.
constexpr int TILE = 64, STEP = 16, THREADS = 128;
// Each slice of 64 threads covers the whole tile, for its share of a step.
constexpr int SLICES = THREADS / 64, SLICE_DEPTH = STEP / SLICES;

__device__ inline float4 operator+(float4 a, float4 b) {
  return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
}

__device__ inline float4 larger(float4 a, float4 b) {
  return make_float4(Max::of(a.x, b.x), Max::of(a.y, b.y), Max::of(a.z, b.z), Max::of(a.w, b.w));
}

__device__ inline float4 zeros() { return make_float4(0.0f, 0.0f, 0.0f, 0.0f); }

// The input under one output pixel: SIZE x SIZE taps of 2^channel_bits channels, read as one row.
template <int SIZE>
struct Window {
  int top, left, corner;

  __device__ Window(int pixel, int height, int width, int stride) {
    const int across = (width - 1) / stride + 1, down = (height - 1) / stride + 1;
    const int line = pixel / across;
    top = line % down * stride - SIZE / 2;
    left = pixel % across * stride - SIZE / 2;
    corner = (line / down * height + top) * width + left;
  }

  // Four terms of the row. Outside the image, and past the last tap, they are zero.
  __device__ float4 read(const float* x, int term, int height, int width, int channel_bits) const {
    if (SIZE == 1) return *reinterpret_cast<const float4*>(x + (corner << channel_bits) + term);
    const unsigned tap = term >> channel_bits, dy = tap / SIZE, dx = tap % SIZE;
    if (dy >= SIZE || top + dy >= height || left + dx >= width) return zeros();
    const int at = (corner + dy * width + dx << channel_bits) + term - (tap << channel_bits);
    return *reinterpret_cast<const float4*>(x + at);
  }
};

// Adds up the tile over the blocks that share it, always in the same order. Only the block that
// arrives last gets the sums, and true. It leaves the count of arrivals at zero again.
template <int COUNT>
__device__ bool gather(float4 (&sums)[COUNT], float4* partials, unsigned* arrivals, int part,
                       int parts) {
  __shared__ bool is_last;
  partials += threadIdx.x;
#pragma unroll
  for (int i = 0; i < COUNT; ++i) __stcg(partials + (part * COUNT + i) * THREADS, sums[i]);
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    is_last = atomicInc(arrivals, parts - 1) == parts - 1;
    __threadfence();
  }
  __syncthreads();
  if (!is_last) return false;
#pragma unroll
  for (int i = 0; i < COUNT; ++i) sums[i] = zeros();
#pragma unroll(16 / COUNT)
  for (int p = 0; p < parts; ++p)
#pragma unroll
    for (int i = 0; i < COUNT; ++i)
      sums[i] = sums[i] + __ldcg(partials + (p * COUNT + i) * THREADS);
  return true;
}

// out = windows(x) @ filters + bias (+ residual) (then relu), without ever storing the windows.
// A batch of 4 has too few tiles to fill a card, so each sum is cut twice: among the SLICES of a
// block, and among `parts` blocks. A thread holds 8 x 8 sums, which spill with 4 blocks resident.
template <int SIZE>
__global__ void __launch_bounds__(THREADS, 3)
    convolve(const float* __restrict__ x, const float* __restrict__ filters,
             const float* __restrict__ bias, const float* __restrict__ residual,
             float* __restrict__ out, float4* partials, unsigned* arrivals, int pixels, int height,
             int width, int channel_bits, int stride, int outputs, int steps, int parts, int relu) {
  constexpr int QUADS = TILE / 4;
  // Two buffers, each of the windows and the filters, by term.
  __shared__ float4 shared[2][2][STEP][QUADS];

  const int part = blockIdx.x % parts, tile = blockIdx.x / parts;
  const int tiles_across = (outputs + TILE - 1) / TILE;
  const int first_pixel = tile / tiles_across * TILE, first_output = tile % tiles_across * TILE;
  const int first_step = part * steps / parts, last_step = (part + 1) * steps / parts - 1;

  // Storing the windows transposes them; the shuffle of pixels keeps that off a single bank.
  const auto shuffle = [](int quad) { return quad * (16 / SLICES); };
  const int quad = threadIdx.x % (STEP / 4), pixel = threadIdx.x / (STEP / 4);
  const Window<SIZE> windows[2] = {
      {min(first_pixel + pixel, pixels - 1), height, width, stride},
      {min(first_pixel + pixel + TILE / 2, pixels - 1), height, width, stride}};
  const int filter_row = threadIdx.x / QUADS, filter_quad = threadIdx.x % QUADS;
  const int output = min(first_output + 4 * filter_quad, outputs - 4);

  float4 next_windows[2], next_filters[2];
  const auto fetch = [&](int step) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      next_windows[i] = windows[i].read(x, step * STEP + 4 * quad, height, width, channel_bits);
      const int term = step * STEP + filter_row + i * STEP / 2;
      next_filters[i] = *reinterpret_cast<const float4*>(filters + term * outputs + output);
    }
  };
  const auto publish = [&](int buffer) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      float* column = &shared[buffer][0][4 * quad][0].x + (pixel ^ shuffle(quad)) + i * TILE / 2;
      column[0] = next_windows[i].x;
      column[TILE] = next_windows[i].y;
      column[2 * TILE] = next_windows[i].z;
      column[3 * TILE] = next_windows[i].w;
      shared[buffer][1][filter_row + i * STEP / 2][filter_quad] = next_filters[i];
    }
    __syncthreads();
  };

  const int slice = threadIdx.x / 64, down = threadIdx.x / 8 % 8, across = threadIdx.x % 8;
  float sums[8][8] = {};
  fetch(first_step);
  for (int step = first_step; step <= last_step; ++step) {
    publish(step % 2);
    fetch(min(step + 1, last_step));
#pragma unroll
    for (int k = 0; k < SLICE_DEPTH; ++k) {
      const float4* a = shared[step % 2][0][slice * SLICE_DEPTH + k];
      const float4* b = shared[step % 2][1][slice * SLICE_DEPTH + k] + across;
      a += down ^ shuffle(2 * slice + k / 4) / 4;
      const float4 a0 = a[0], a1 = a[QUADS / 2], b0 = b[0], b1 = b[QUADS / 2];
      const float inputs[8] = {a0.x, a0.y, a0.z, a0.w, a1.x, a1.y, a1.z, a1.w};
      const float weights[8] = {b0.x, b0.y, b0.z, b0.w, b1.x, b1.y, b1.z, b1.w};
#pragma unroll
      for (int i = 0; i < 8; ++i)
#pragma unroll
        for (int j = 0; j < 8; ++j) sums[i][j] += inputs[i] * weights[j];
    }
  }

  // The slices meet in shared memory, half a tile at a time. Afterwards totals[i] is four outputs
  // of pixel filter_row + i * ROWS.
  constexpr int ROWS = THREADS / QUADS, COUNT = TILE / ROWS;
  auto halves = reinterpret_cast<float4(*)[TILE / 2][QUADS]>(shared);
  float4 totals[COUNT];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float* row = sums[4 * half + i];
      halves[slice][4 * down + i][across] = make_float4(row[0], row[1], row[2], row[3]);
      halves[slice][4 * down + i][across + QUADS / 2] = make_float4(row[4], row[5], row[6], row[7]);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < COUNT / 2; ++i) {
      float4 total = halves[0][filter_row + i * ROWS][filter_quad];
#pragma unroll
      for (int s = 1; s < SLICES; ++s)
        total = total + halves[s][filter_row + i * ROWS][filter_quad];
      totals[half * COUNT / 2 + i] = total;
    }
  }
  partials += tile * parts * TILE * QUADS;
  if (parts > 1 && !gather(totals, partials, arrivals + tile, part, parts)) return;
  if (first_output + 4 * filter_quad >= outputs) return;

  const auto place = [&](int i) { return first_pixel + filter_row + i * ROWS; };
  if (residual) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      const float* source = residual + min(place(i), pixels - 1) * outputs + output;
      totals[i] = totals[i] + *reinterpret_cast<const float4*>(source);
    }
  }
  const float4 shift = *reinterpret_cast<const float4*>(bias + output);
#pragma unroll
  for (int i = 0; i < COUNT; ++i) {
    const float4 result = relu ? larger(totals[i] + shift, zeros()) : totals[i] + shift;
    if (place(i) < pixels) *reinterpret_cast<float4*>(out + place(i) * outputs + output) = result;
  }
}

// [batch, 3, area] to [batch, area, 4], so that a pixel is one load.
__global__ void interleave(const float* __restrict__ x, float4* out, Index pixels, Index area) {
  const Index pixel = thread_index();
  if (pixel >= pixels) return;
  x += pixel + pixel / area * 2 * area;
  out[pixel] = make_float4(x[0], x[area], x[2 * area], 0.0f);
}

// 3 x 3 with stride 2. It follows relu, so the padding's zeros never win.
__global__ void max_pool(const float* __restrict__ x, float4* out, int quads, int height, int width,
                         int channel_bits) {
  const int quad = thread_index(), term = 4 * quad & (1 << channel_bits) - 1;
  if (quad >= quads) return;
  const Window<3> window(4 * quad >> channel_bits, height, width, 2);
  float4 peak = zeros();
#pragma unroll
  for (int tap = 0; tap < 9; ++tap)
    peak = larger(peak, window.read(x, (tap << channel_bits) + term, height, width, channel_bits));
  out[quad] = peak;
}

// [batch, area, channels] to [batch, channels].
__global__ void average(const float* __restrict__ x, float* out, int size, int area, int channels) {
  const int index = thread_index();
  if (index >= size) return;
  x += index / channels * area * channels + index % channels;
  float sum = 0.0f;
#pragma unroll 16
  for (int pixel = 0; pixel < area; ++pixel) sum += x[pixel * channels];
  out[index] = sum / area;
}
