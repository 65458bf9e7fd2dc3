// The harness's own kernels. Pointers marked volatile are in host memory mapped into the GPU.

__device__ unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

// Delimits calls in the activity trace, and reads the clock that the trace is checked against.
extern "C" __global__ void kernbench_mark(volatile unsigned long long* stamp) {
    if (stamp) *stamp = nanoseconds();
}

// Holds the stream until the host opens the gate. It gives up rather than hang on a host that is
// itself waiting for the stream.
extern "C" __global__ void kernbench_gate(volatile unsigned long long* open,
                                          volatile unsigned long long* gave_up,
                                          unsigned long long patience) {
    const unsigned long long start = nanoseconds();
    while (!*open) {
        if (nanoseconds() - start > patience) {
            *gave_up = 1;
            return;
        }
    }
}

extern "C" __global__ void kernbench_spin(unsigned long long duration) {
    const unsigned long long start = nanoseconds();
    while (nanoseconds() - start < duration) {
    }
}

extern "C" __global__ void kernbench_copy(const float4* __restrict__ from, float4* __restrict__ to) {
    const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    to[i] = from[i];
}

// 2 * 8 * 64 operations a round, in independent chains that keep every unit busy.
template <typename T>
__device__ void multiply_add(T* out, T factor, int rounds) {
    T chain[8];
    for (int c = 0; c < 8; ++c) chain[c] = threadIdx.x + c;
    for (int round = 0; round < rounds; ++round) {
#pragma unroll
        for (int step = 0; step < 64; ++step)
#pragma unroll
            for (int c = 0; c < 8; ++c) chain[c] = chain[c] * factor + T(1);
    }
    T sum = 0;
    for (int c = 0; c < 8; ++c) sum += chain[c];
    out[threadIdx.x] = sum;
}

extern "C" __global__ void kernbench_fma_float32(float* out, float factor, int rounds) {
    multiply_add(out, factor, rounds);
}

extern "C" __global__ void kernbench_fma_float64(double* out, double factor, int rounds) {
    multiply_add(out, factor, rounds);
}
