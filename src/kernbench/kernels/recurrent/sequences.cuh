// What gru.cu and lstm.cu share. In both, one block walks one sequence from end to end.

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

template <class T>
__device__ float value_or_zero(const T* values, Index i) {
  return values ? float(values[i]) : 0.0f;
}

// One unit's gate inputs, with the bias added. The next row arrives while one is worked on.
template <class T, int GATES, int FRAME>
struct GateInputs {
  const T* next;
  T ahead[GATES] = {};
  float shift[GATES];

  __device__ GateInputs(const T* x, const T* bias, const Walk& walk, int unit)
      : next(x + walk.row * GATES * FRAME + unit) {
    for (int gate = 0; gate < GATES; ++gate) shift[gate] = value_or_zero(bias, gate * FRAME + unit);
    if (walk.steps > 0) fetch();
  }

  __device__ void fetch() {
    for (int gate = 0; gate < GATES; ++gate) ahead[gate] = next[gate * FRAME];
  }

  __device__ void take(float* inputs, const Walk& walk) {
    for (int gate = 0; gate < GATES; ++gate) inputs[gate] = float(ahead[gate]) + shift[gate];
    next += walk.direction * GATES * FRAME;
    if (walk.steps > 1) fetch();
  }
};

// A block has 2 * FRAME threads, each with a gate's weights from an eighth of the inputs to four
// units. That balances its reads of the state against the shuffles that join the eighths.
__device__ inline int first_unit() { return threadIdx.x / WARP * 16 + threadIdx.x % 4 * 4; }
__device__ inline int first_input(int pack) { return pack * 32 + threadIdx.x % WARP / 4 * 4; }
// The unit whose sum fold_warp leaves with this thread, and with one other.
__device__ inline int own_unit() { return first_unit() + threadIdx.x % WARP / 8; }
__device__ inline bool is_first_of_unit() { return threadIdx.x % 8 < 4; }

// `held(k)` is where the thread keeps the four weights of its input number k.
template <int FRAME, class T, class Held>
__device__ void hold_weights(const T* weight, int row_length, Held held) {
#pragma unroll
  for (int k = 0; k < FRAME / 8; ++k) {
    const auto pack = load<4>(weight + (first_input(k / 4) + k % 4) * row_length + first_unit());
    held(k) = Pack<4>::of([&](int i) {
      float value = pack[i];
      // Or the compiler unpacks bfloat16 again in every step.
      if constexpr (sizeof(T) == 2) asm volatile("" : "+f"(value));
      return value;
    });
  }
}

template <int FRAME, class Held>
__device__ float times_weights(const float* state, Held held) {
  float sums[4] = {};
#pragma unroll
  for (int p = 0; p < FRAME / 32; ++p) {
    const Pack<4> inputs = load<4>(state + first_input(p));
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const Pack<4> weights = held(p * 4 + k);
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[i] += inputs[k] * weights[i];
    }
  }
  fold_warp<4, 4>(sums);
  return sums[0];
}

template <int FRAME>
struct WeightsInRegisters {
  Pack<4> of[FRAME / 8];

  template <class T>
  __device__ WeightsInRegisters(const T* weight, int row_length) {
    hold_weights<FRAME>(weight, row_length, [&](int k) -> Pack<4>& { return of[k]; });
  }

  __device__ float times(const float* state) const {
    return times_weights<FRAME>(state, [&](int k) { return of[k]; });
  }
};

// Padded to whole warps, because the compiler reads a frame's last values as a wider pack.
__device__ inline int padded(int frame) { return (frame + WARP - 1) / WARP * WARP; }
