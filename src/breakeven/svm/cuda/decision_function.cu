// Decision values from dot products. Kernel values live only in shared memory.
//
// A block takes a few queries, which share each load of a coefficient. Its threads evaluate the
// kernel for a chunk of one class's support vectors. Each warp then sums that chunk's terms for
// some of the binary problems that the class is in.

#include "svm/cuda/kernel_functions.cuh"
#include "svm/structs.py"

constexpr int CHUNK_SIZE = 1024;

// Computes `pair_table(n_classes)[label, other]`, where `other` is a row of coefficients.
__device__ int64 pair_index(int64 label, int64 other, int64 n_classes) {
  const int64 first = lesser(other, label), second = other < label ? label : other + 1;
  return first * (2 * n_classes - first - 1) / 2 + second - first - 1;
}

extern "C" __global__ void add_kernel_terms(const KernelParams params, const SupportVectors support,
                                            const QueryRows queries, int64 stride,
                                            const Matrix<float64> out) {
  __shared__ float64 values[QUERIES_PER_BLOCK][CHUNK_SIZE];
  const int64 first_query = int64(blockIdx.x) * QUERIES_PER_BLOCK;
  const int64 n_vectors = support.class_starts[support.n_classes];
  const int n_others = greater<int64>(support.n_classes - 1, 1), lane = threadIdx.x % WARP;
  const REAL* dots[QUERIES_PER_BLOCK];
  REAL sq_norms[QUERIES_PER_BLOCK];
#pragma unroll
  for (int q = 0; q < QUERIES_PER_BLOCK; q++) {
    const int64 query = lesser(first_query + q, out.n_rows - 1);
    dots[q] = queries.dots + queries.slots[query] * stride, sq_norms[q] = queries.sq_norms[query];
  }
  for (int label = 0; label < support.n_classes; label++) {
    const int64 end = support.class_starts[label + 1];
    for (int64 first = support.class_starts[label]; first < end; first += CHUNK_SIZE) {
      const int count = lesser<int64>(end - first, CHUNK_SIZE);
      with_kernel_function(params, [&](auto kernel) {
#pragma unroll 2
        for (int i = threadIdx.x; i < count; i += blockDim.x) {
          const int column = support.columns[first + i];
          const REAL sq_norm = support.sq_norms[first + i];
#pragma unroll
          for (int q = 0; q < QUERIES_PER_BLOCK; q++)
            values[q][i] = kernel(dots[q][column], sq_norms[q], sq_norm);
        }
      });
      __syncthreads();
      for (int other = threadIdx.x / WARP; other < n_others; other += blockDim.x / WARP) {
        const float64* coefficients = support.coefficients + other * n_vectors + first;
        float64 totals[QUERIES_PER_BLOCK] = {};
#pragma unroll 8
        for (int i = lane; i < count; i += WARP) {
#pragma unroll
          for (int q = 0; q < QUERIES_PER_BLOCK; q++) totals[q] += coefficients[i] * values[q][i];
        }
        float64 lane_total = 0;  // Lane q writes the total of query q.
#pragma unroll
        for (int q = 0; q < QUERIES_PER_BLOCK; q++) {
          const float64 total = warp_sum(totals[q]);
          if (lane == q) lane_total = total;
        }
        if (lane < QUERIES_PER_BLOCK && first_query + lane < out.n_rows) {
          out(first_query + lane, pair_index(label, other, support.n_classes)) += lane_total;
        }
      }
      __syncthreads();
    }
  }
}

// With one binary problem, a block takes one query, and each thread sums its own terms.
extern "C" __global__ void __launch_bounds__(BINARY_THREADS)
    add_binary_terms(const KernelParams params, const SupportVectors support,
                     const QueryRows queries, int64 stride, const Matrix<float64> out) {
  __shared__ float64 of_warps[BINARY_THREADS / WARP];
  const REAL *dots = queries.dots + queries.slots[blockIdx.x] * stride;
  const REAL sq_norm = queries.sq_norms[blockIdx.x];
  const int n_vectors = support.class_starts[support.n_classes];
  float64 total = 0;
  with_kernel_function(params, [&](auto kernel) {
#pragma unroll 4
    for (int i = threadIdx.x; i < n_vectors; i += blockDim.x) {
      const REAL value = kernel(dots[support.columns[i]], sq_norm, support.sq_norms[i]);
      total += support.coefficients[i] * value;
    }
  });
  total = warp_sum(total);
  if (threadIdx.x % WARP == 0) of_warps[threadIdx.x / WARP] = total;
  __syncthreads();
  if (threadIdx.x) return;
  for (int warp = 1; warp < blockDim.x / WARP; warp++) total += of_warps[warp];
  out(blockIdx.x, 0) += total;
}
