// Products with packed genotypes, which decomposition/genotypes.py describes. `packed` has a row for
// each variant. The kernels are limited by arithmetic, so each call that a thread decodes, and each
// element of the vectors that it loads, serves many multiplications.
// Macros: REAL is the type that products are computed in.
//
// blockIdx.y selects a chunk of a sum's terms. Every chunk writes its own partial sums, so the
// result does not depend on the order in which blocks run.

#include "decomposition/structs.py"

constexpr int WIDTH = GENOTYPE_GROUP_WIDTH;

// One element of each vector, aligned for vectorized loads.
struct alignas(16) Group {
  REAL values[WIDTH];

  __device__ void add(REAL weight, const Group& other) {
#pragma unroll
    for (int v = 0; v < WIDTH; v++) values[v] += weight * other.values[v];
  }
};

// One variant's standardized values. An array indexed by the code would not stay in registers.
struct alignas(16) Levels {
  REAL two, missing, one, zero;

  // The code is the low two bits.
  __device__ REAL operator()(unsigned code) const {
    return code & 2 ? (code & 1 ? zero : one) : (code & 1 ? missing : two);
  }
};

__device__ inline unsigned code_of(const Matrix<const uint8>& packed, int64 variant, int64 sample) {
  return packed.data[variant * packed.row_step + (sample >> 2)] >> 2 * (sample & 3) & 3;
}

// Computes A vectors. Each thread takes the four samples of one byte.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    sample_sums(Matrix<const uint8> packed, const Levels* __restrict__ levels,
                const Group* __restrict__ vectors, int64 chunk_terms, Group* partials) {
  const int64 index = int64(blockIdx.x) * BLOCK_THREADS + threadIdx.x;
  if (index >= packed.n_columns) return;
  const int64 stop = lesser(packed.n_rows, (blockIdx.y + 1) * chunk_terms);
  Group sums[4] = {};
#pragma unroll 4
  for (int64 variant = blockIdx.y * chunk_terms; variant < stop; variant++) {
    const unsigned byte = packed.data[variant * packed.row_step + index];
    const Levels level = levels[variant];
    const Group vector = vectors[variant];
#pragma unroll
    for (int slot = 0; slot < 4; slot++) sums[slot].add(level(byte >> 2 * slot), vector);
  }
#pragma unroll
  for (int slot = 0; slot < 4; slot++) {
    partials[4 * (blockIdx.y * packed.n_columns + index) + slot] = sums[slot];
  }
}

// Computes transpose(A) weights. Each warp takes several variants, and its lanes share the samples.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    variant_sums(Matrix<const uint8> packed, const Levels* __restrict__ levels,
                 const Group* __restrict__ weights, int64 n_samples, int64 chunk_terms,
                 Group* partials) {
  const int lane = threadIdx.x % WARP;
  const int64 first = (int64(blockIdx.x) * BLOCK_THREADS + threadIdx.x) / WARP * ROWS_PER_WARP;
  if (first >= packed.n_rows) return;
  int64 variants[ROWS_PER_WARP];
  Levels level[ROWS_PER_WARP];
  Group sums[ROWS_PER_WARP] = {};
#pragma unroll
  for (int r = 0; r < ROWS_PER_WARP; r++) {
    variants[r] = lesser(first + r, packed.n_rows - 1);
    level[r] = levels[variants[r]];
  }
  const int64 stop = lesser(n_samples, (blockIdx.y + 1) * chunk_terms);
#pragma unroll 2
  for (int64 sample = blockIdx.y * chunk_terms + lane; sample < stop; sample += WARP) {
    const Group weight = weights[sample];
#pragma unroll
    for (int r = 0; r < ROWS_PER_WARP; r++) {
      sums[r].add(level[r](code_of(packed, variants[r], sample)), weight);
    }
  }
#pragma unroll
  for (int r = 0; r < ROWS_PER_WARP; r++) {
#pragma unroll
    for (int v = 0; v < WIDTH; v++) sums[r].values[v] = warp_sum(sums[r].values[v]);
    if (lane == 0 && first + r < packed.n_rows) {
      partials[blockIdx.y * packed.n_rows + first + r] = sums[r];
    }
  }
}

// Adds the chunks' partial sums to float64 totals.
extern "C" __global__ void add_partials(const REAL* partials, int64 n_chunks, int64 size,
                                        float64* totals) {
  const int64 index = int64(blockIdx.x) * BLOCK_THREADS + threadIdx.x;
  if (index >= size) return;
  float64 total = totals[index];
  for (int64 chunk = 0; chunk < n_chunks; chunk++) total += partials[chunk * size + index];
  totals[index] = total;
}

// Counts the samples that have each code. Each warp takes one variant.
extern "C" __global__ void count_codes(Matrix<const uint8> packed, int64 n_samples, int64* counts) {
  const int64 variant = (int64(blockIdx.x) * BLOCK_THREADS + threadIdx.x) / WARP;
  if (variant >= packed.n_rows) return;
  int32 own[4] = {};
#pragma unroll 8
  for (int64 sample = threadIdx.x % WARP; sample < n_samples; sample += WARP) {
    const unsigned found = code_of(packed, variant, sample);
#pragma unroll
    for (unsigned code = 0; code < 4; code++) own[code] += found == code;
  }
#pragma unroll
  for (int code = 0; code < 4; code++) {
    const int32 count = warp_sum(own[code]);
    if (threadIdx.x % WARP == 0) counts[4 * variant + code] = count;
  }
}

// Writes each call's level, for cuBLAS. Each warp takes one variant.
extern "C" __global__ void expand(Matrix<const uint8> packed, const Levels* levels,
                                  Matrix<REAL> out) {
  const int64 variant = (int64(blockIdx.x) * BLOCK_THREADS + threadIdx.x) / WARP;
  if (variant >= packed.n_rows) return;
  const Levels level = levels[variant];
  for (int64 sample = threadIdx.x % WARP; sample < out.n_columns; sample += WARP) {
    out(variant, sample) = level(code_of(packed, variant, sample));
  }
}
