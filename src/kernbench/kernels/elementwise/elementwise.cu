// One pack of elements per thread. The compiler drops the load of y where a formula ignores it.
#include "../support/cuda/common.cuh"

// CuPy compiles with subnormals flushed to zero. These two keep them, because here one can decide
// a result that is not small.
__device__ inline float product(float a, float b) {
  float result;
  asm("mul.rn.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

__device__ inline bool is_positive(float x) { return __float_as_uint(x) - 1u < 0x7f800000u; }

#define FORMULA(Name, expression) \
  struct Name {                   \
    __device__ static float of(float x, float y, float a) { return expression; } \
  }

FORMULA(Multiply, product(x, y));
FORMULA(Add, x + y);
FORMULA(Subtract, x - y);
FORMULA(AddRelu, Max::of(x + y, 0.0f));
FORMULA(Scale, product(a, x));
FORMULA(AddBias, a + x);
FORMULA(Relu, is_positive(x) ? x : 0.0f);
FORMULA(ReluGrad, is_positive(x) ? y : 0.0f);
FORMULA(Identity, x);
FORMULA(Square, x * x);
FORMULA(Exp, expf(x));
FORMULA(Sigmoid, 1.0f / (1.0f + expf(-x)));  // Memory hides the cost of the exact exp.
FORMULA(Tanh, tanhf(x));

template <class Formula, int WIDTH>
__global__ void map(const float* x, const float* y, float a, float* out, Index size) {
  const Index first = thread_index() * WIDTH;
  if (first + WIDTH <= size) {
    const Pack<WIDTH> left = load<WIDTH>(x + first), right = load<WIDTH>(y + first);
    Pack<WIDTH> result;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) result.at[i] = Formula::of(left.at[i], right.at[i], a);
    store(out + first, result);
  } else {
#pragma unroll 1
    for (Index i = first; i < size; ++i) out[i] = Formula::of(x[i], y[i], a);
  }
}
