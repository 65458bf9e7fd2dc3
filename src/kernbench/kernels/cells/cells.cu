// One pack of the state per thread. Without HAS_PAST it is the first step, and the previous state
// is not read.
#include "../support/cuda/common.cuh"
#include "../support/cuda/packs.cuh"

template <class T, int WIDTH, bool HAS_PAST, bool HAS_PEEPHOLES>
__global__ void lstm(const T* gates, const T* c_prev, const T* wp, T* c, T* h, Index d) {
  const Index j = thread_index() * WIDTH;
  if (j >= d) return;
  // Every load comes before the first use, so that they wait for memory together.
  const auto candidate = load<WIDTH>(gates + j), admit = load<WIDTH>(gates + d + j),
             keep = load_or<WIDTH>(HAS_PAST, gates + 2 * d + j, 0.0f),
             emit = load<WIDTH>(gates + 3 * d + j),
             before = load_or<WIDTH>(HAS_PAST, c_prev + j, 0.0f),
             peep_admit = load_or<WIDTH>(HAS_PEEPHOLES && HAS_PAST, wp + j, 0.0f),
             peep_keep = load_or<WIDTH>(HAS_PEEPHOLES && HAS_PAST, wp + d + j, 0.0f),
             peep_emit = load_or<WIDTH>(HAS_PEEPHOLES, wp + 2 * d + j, 0.0f);
  const auto opened = [](float gate, float peephole, float cell) {
    return sigmoid(HAS_PEEPHOLES ? gate + peephole * cell : gate);
  };

  float cell[WIDTH];
#pragma unroll
  for (int i = 0; i < WIDTH; ++i) {
    cell[i] = opened(admit[i], peep_admit[i], before[i]) * tanhf(candidate[i]);
    if (HAS_PAST) cell[i] += opened(keep[i], peep_keep[i], before[i]) * before[i];
  }
  store<WIDTH>(c + j, [&](int i) { return cell[i]; });
  store<WIDTH>(h + j,
               [&](int i) { return opened(emit[i], peep_emit[i], cell[i]) * tanhf(cell[i]); });
}

template <class T, int WIDTH>
__global__ void gru_reset(const T* gates, const T* h_prev, T* out, Index d) {
  const Index j = thread_index() * WIDTH;
  if (j >= d) return;
  const auto reset = load<WIDTH>(gates + d + j), before = load<WIDTH>(h_prev + j);
  store<WIDTH>(out + j, [&](int i) { return sigmoid(reset[i]) * before[i]; });
}

template <class T, int WIDTH, bool HAS_PAST>
__global__ void gru_update(const T* gates, const T* h_prev, T* out, Index d) {
  const Index j = thread_index() * WIDTH;
  if (j >= d) return;
  const auto update = load<WIDTH>(gates + j), candidate = load<WIDTH>(gates + 2 * d + j),
             before = load_or<WIDTH>(HAS_PAST, h_prev + j, 0.0f);
  store<WIDTH>(out + j, [&](int i) {
    const float taken = sigmoid(update[i]) * tanhf(candidate[i]);
    return HAS_PAST ? taken + sigmoid(-update[i]) * before[i] : taken;
  });
}
