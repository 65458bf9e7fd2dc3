// One pack of elements per thread. The compiler drops the load of y where a formula ignores it.
#include "../support/cuda/common.cuh"
#include "../support/cuda/packs.cuh"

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
    template <class T>            \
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
// Memory hides the cost of the exact exp in float. The quick one errs far below a half's rounding.
FORMULA(Exp, sizeof(T) == 4 ? expf(x) : __expf(x));
FORMULA(Sigmoid, sizeof(T) == 4 ? 1.0f / (1.0f + expf(-x)) : sigmoid(x));
FORMULA(Tanh, tanhf(x));

template <class Formula, class T, int WIDTH>
__global__ void map(const T* x, const T* y, float a, T* out, Index size) {
  const Index first = thread_index() * WIDTH;
  if (first + WIDTH <= size) {
    const auto left = load<WIDTH>(x + first), right = load<WIDTH>(y + first);
    store<WIDTH>(out + first, [&](int i) { return Formula::template of<T>(left[i], right[i], a); });
  } else {
#pragma unroll 1
    for (Index i = first; i < size; ++i)
      out[i] = T(Formula::template of<T>(float(x[i]), float(y[i]), a));
  }
}
