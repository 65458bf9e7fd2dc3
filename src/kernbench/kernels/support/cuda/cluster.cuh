// Clusters of blocks that can write each other's shared memory. They need sm_90 or later, and the
// kernels that use them are compiled, but never launched, for earlier cards.

constexpr int CLUSTER = 8;  // As in source.py.

#if __CUDA_ARCH__ >= 900
#define IN_CLUSTERS __cluster_dims__(CLUSTER, 1, 1)
#define CLUSTER_ASM(...) asm volatile(__VA_ARGS__)
#else
#define IN_CLUSTERS
#define CLUSTER_ASM(...) __trap()
#endif

__device__ inline int own_rank() { return blockIdx.x % CLUSTER; }

__device__ inline unsigned shared_address(const void* variable) {
  return __cvta_generic_to_shared(variable);
}

// Shared memory that other blocks send values to. The values count their own arrival, since the
// cluster's barrier would wait for a fence across the whole card.
template <class Value, int SLOTS>
struct Inbox {
  static_assert(sizeof(Value) == 8 && alignof(Value) == 8);
  Value slots[SLOTS];
  unsigned long long arrivals;

  // Every thread calls this on entry, and await_inboxes before anything is sent.
  __device__ void open(int expected) {
    if (threadIdx.x == 0)
      CLUSTER_ASM(
          "mbarrier.init.shared.b64 [%0], 1;"
          "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
          "fence.mbarrier_init.release.cluster;" ::"r"(shared_address(&arrivals)),
          "r"(expected * int(sizeof(Value)))
          : "memory");
    CLUSTER_ASM("barrier.cluster.arrive.relaxed;" ::: "memory");
  }

  __device__ void send(int rank, int slot, Value value) {
    CLUSTER_ASM(
        "{ .reg .u32 slot, arrivals;"
        "mapa.shared::cluster.u32 slot, %0, %2;"
        "mapa.shared::cluster.u32 arrivals, %1, %2;"
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.b64 [slot], %3, [arrivals]; }"
        ::"r"(shared_address(slots + slot)), "r"(shared_address(&arrivals)), "r"(rank),
        "l"(reinterpret_cast<const unsigned long long&>(value))
        : "memory");
  }

  // Until all that were expected have come.
  __device__ void wait() {
    CLUSTER_ASM(
        "{ .reg .pred done; WAIT:"
        "mbarrier.try_wait.parity.shared.b64 done, [%0], 0;"
        "@!done bra WAIT; }" ::"r"(shared_address(&arrivals))
        : "memory");
  }
};

__device__ inline void await_inboxes() { CLUSTER_ASM("barrier.cluster.wait;" ::: "memory"); }

// Joins the values that the first COUNT threads of each block hold. Every thread calls it, and it
// is true in those threads of the cluster's first block, which then hold the results.
template <class Op, int COUNT>
__device__ bool join_in_first_block(Inbox<float2, COUNT * CLUSTER>& inbox, float& value) {
  await_inboxes();
  if (threadIdx.x >= COUNT) return false;
  inbox.send(0, own_rank() * COUNT + threadIdx.x, make_float2(value, 0.0f));
  if (own_rank() > 0) return false;
  inbox.wait();
#pragma unroll
  for (int rank = 1; rank < CLUSTER; ++rank)
    value = Op::of(value, inbox.slots[rank * COUNT + threadIdx.x].x);
  return true;
}
