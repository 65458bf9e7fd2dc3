# Sizes and dtypes of the catalogue's benchmarks. `full` covers sizes 1 to 1000 and large inputs,
# which a GPU also runs in half precision.

vmul: &arithmetic
  axes: {n: 1000, in_place: [false, true], dtype: float32}
  sweep: n
  extra: [{n: 8, in_place: false}]
  quick: {in_place: false}
  full:
    n: &lengths [1, 8, 30, 100, 300, 1000, 65536, 1048576, 16777216]
    extra:
      - {n: &large [1048576, 33554432], in_place: false, dtype: &halves [float16, bfloat16], device: cuda}
vadd: *arithmetic
vsub: *arithmetic
vaddrelu: *arithmetic
vscal: *arithmetic
vaddbias: *arithmetic

vrelu: &vector
  axes: {n: [8, 1000], dtype: float32}
  sweep: n
  quick: {n: 1000}
  full: &full_vector
    n: *lengths
    extra: [{n: *large, dtype: *halves, device: cuda}]
videntity: *vector
vsquare: *vector
vexp: *vector
vsigmoid: *vector
vtanh: *vector

hsum: &reduction
  axes: {n: [8, 1000], dtype: float32}
  sweep: n
  quick: {n: 1000}
  full:
    n: [1, 8, 30, 100, 300, 1000, 65536, 1048576, 16777216, 67108864]
    extra: [{n: [65536, 1048576, 67108864], dtype: *halves, device: cuda}]
hmax: *reduction

relu: &relu
  axes: {n: [100, 1000], dtype: float32}
  sweep: n
  quick: {n: 100}
  full: *full_vector
relu_grad: *relu

lstm_ctht: &lstm
  axes: {d: 1000, peephole: [false, true], dtype: float32}
  sweep: d
  extra: [{d: 8, peephole: false}]
  quick: {peephole: false}
  full:
    d: &states [1, 8, 30, 100, 300, 1000, 65536, 4194304]
    extra: [{d: &large_states [1048576, 4194304], dtype: *halves, device: cuda}]
lstm_c1h1: *lstm

gru_h1: &gru_cell
  axes: {d: [8, 1000], dtype: float32}
  sweep: d
  quick: {d: 1000}
  full:
    d: *states
    extra: [{d: *large_states, dtype: *halves, device: cuda}]
gru_ht_part1: *gru_cell
gru_ht_part2: *gru_cell

softmax:
  axes: {rows: [1, 10], n: [8, 1000], dtype: float32}
  sweep: n
  quick: {rows: 10, n: 1000}
  full:
    rows: [1, 2, 10, 4096]
    n: [1, 8, 30, 100, 300, 1000, 8192]
    extra:
      - {rows: [10, 4096], n: [1000, 8192], dtype: *halves, device: cuda}
      - {rows: 256, n: 131072, dtype: &all [float32, float16, bfloat16], device: cuda}
      - {rows: 65536, n: 128, dtype: *all, device: cuda}

seqpool:
  axes: {sequences: 1, h: [10, 1000], w: 1000, pool: sum, dtype: float32}
  sweep: [h, w]
  extra:
    - {h: 100, w: 100, pool: [avg, sqrt]}
    - {sequences: 64, h: 100, w: 128, pool: avg}
  quick: {h: 1000}
  full:
    h: [1, 10, 100, 1000, 4096]
    w: [1, 8, 100, 1000, 4096]
    extra:
      - {h: [1000, 4096], w: [1000, 4096], dtype: *halves, device: cuda}
      - {sequences: 64, h: 100, w: 128, pool: avg, dtype: *halves, device: cuda}

matmul:
  axes: {m: [1, 4], k: 1000, n: 1000, dtype: float32}
  sweep: [k, n]
  extra: [{m: 4, k: 16, n: 16}]
  quick: {m: 4}
  full:
    m: [1, 2, 3, 4]
    k: [1, 8, 100, 1000]
    n: [1, 8, 100, 1000]
    extra: [{m: [1, 4, 8, 16], k: 4096, n: 4096, device: cuda}]

# Checking and tracing thousands of launches takes seconds on a GPU, so there the long runs of
# the next five kernels wait for `full`.

gru: &sequences
  axes: {sequences: 3, steps: 5, ragged: true, frame: 128, dtype: float32}
  sweep: frame
  extra:
    - {sequences: 3, steps: 5, ragged: true, dtype: float16}
    - {sequences: 64, steps: 100, ragged: false, device: cpu}
  full:
    sequences: [3, 64]
    steps: [5, 100]
    ragged: [true, false]
    extra:
      - {dtype: bfloat16, device: cuda}
      - {sequences: 64, steps: 100, ragged: false, dtype: *halves, device: cuda}
lstm: *sequences

scale_chain: &chain
  axes: {steps: 100, dtype: float32}
  sweep: steps
  extra: [{steps: 4000, device: cpu}]
  full: {steps: 4000}
matmul_chain: *chain

mlp:
  axes: {layers: 100, rows: 4, width: 16, dtype: float32}
  sweep: layers
  extra: [{layers: 1000, device: cpu}]
  full: {layers: 1000}

resnet50:
  axes: {batch: 4, side: 224, input: random}
  quick: {batch: 1}
  full: {input: [random, ones]}

resnet50_streams:
  axes: {batch: 4, side: 224, streams: exec+io, transfers: 4, device: cuda}
  full: {streams: [default, exec, exec+io, multi], transfers: [0, 1, 4]}
