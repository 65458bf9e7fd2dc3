// Moving values between memory, where they have the type T, and arithmetic, which is in float.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

// Neighbouring values that move in one instruction.
template <int WIDTH, class T = float, bool IS_PAIRED = sizeof(T) == 2 && WIDTH % 2 == 0>
struct alignas(sizeof(T) * WIDTH) Pack {
  T at[WIDTH];

  __device__ float operator[](int i) const { return float(at[i]); }

  template <class Value>
  __device__ static Pack of(Value value) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) pack.at[i] = T(value(i));
    return pack;
  }
};

template <class T>
struct Pair;

template <>
struct Pair<__half> {
  __device__ static float part(unsigned word, int i) {
    const __half2 pair = reinterpret_cast<const __half2&>(word);
    return i ? __high2float(pair) : __low2float(pair);
  }
  __device__ static unsigned of(float low, float high) {
    const __half2 pair = __floats2half2_rn(low, high);
    return reinterpret_cast<const unsigned&>(pair);
  }
};

template <>
struct Pair<__nv_bfloat16> {
  __device__ static float part(unsigned word, int i) {
    return __uint_as_float(i ? word & 0xffff0000u : word << 16);
  }
  __device__ static unsigned of(float low, float high) {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    return reinterpret_cast<const unsigned&>(pair);
  }
};

// Halves stay two to a register, and one instruction rounds both.
template <int WIDTH, class T>
struct alignas(sizeof(T) * WIDTH) Pack<WIDTH, T, true> {
  unsigned words[WIDTH / 2];

  __device__ float operator[](int i) const { return Pair<T>::part(words[i / 2], i % 2); }

  template <class Value>
  __device__ static Pack of(Value value) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < WIDTH; i += 2) pack.words[i / 2] = Pair<T>::of(value(i), value(i + 1));
    return pack;
  }
};

template <int WIDTH, class T>
__device__ Pack<WIDTH, T> load(const T* source) {
  return *reinterpret_cast<const Pack<WIDTH, T>*>(source);
}

template <int WIDTH, class T>
__device__ Pack<WIDTH, T> load_or(bool in_range, const T* source, float padding) {
  auto pack = Pack<WIDTH, T>::of([&](int) { return padding; });
  if (in_range) pack = load<WIDTH>(source);
  return pack;
}

// Writes value(0) to value(WIDTH - 1).
template <int WIDTH, class T, class Value>
__device__ void store(T* target, Value value) {
  *reinterpret_cast<Pack<WIDTH, T>*>(target) = Pack<WIDTH, T>::of(value);
}
