// Decision values from dot products, with the kernel applied on the way. A block takes a group of
// queries, which share each read of a coefficient. Its threads evaluate a chunk of one class's
// support vectors, and each warp then weighs that chunk for some of the class's problems.

#include "svm/cuda/layout.cuh"
#include "svm/cuda/similarity.cuh"

constexpr int GROUP = 4, CHUNK = 1024;

struct Terms {
  const int32* columns;
  const REAL* norms;
  const float64* coefficients;
  const int64* class_starts;
  int64 n_classes;
};

struct Queries {
  const REAL* products;
  const int32* slots;
  const REAL* norms;
};

// The problem that a class's coefficients in that row belong to.
__device__ int64 pair_of(int64 own, int64 row, int64 n_classes) {
  const int64 first = lesser(row, own), second = row < own ? own : row + 1;
  return first * (2 * n_classes - first - 1) / 2 + second - first - 1;
}

extern "C" __global__ void add_terms(const Kernel kernel, const Terms terms, const Queries queries,
                                     int64 n_columns, const Matrix<float64> out) {
  __shared__ float64 values[GROUP][CHUNK];
  const int64 top = int64(blockIdx.x) * GROUP, n_terms = terms.class_starts[terms.n_classes];
  const int n_rows = greater<int64>(terms.n_classes - 1, 1), lane = threadIdx.x % WARP;
  const REAL* dots[GROUP];
  REAL norms[GROUP];
#pragma unroll
  for (int q = 0; q < GROUP; q++) {
    const int64 query = lesser(top + q, out.n_rows - 1);
    dots[q] = queries.products + queries.slots[query] * n_columns, norms[q] = queries.norms[query];
  }
  for (int own = 0; own < terms.n_classes; own++) {
    const int64 end = terms.class_starts[own + 1];
    for (int64 first = terms.class_starts[own]; first < end; first += CHUNK) {
      const int count = lesser<int64>(end - first, CHUNK);
      with_kernel(kernel, [&](auto similarity) {
#pragma unroll 2
        for (int i = threadIdx.x; i < count; i += blockDim.x) {
          const int column = terms.columns[first + i];
          const REAL norm = terms.norms[first + i];
#pragma unroll
          for (int q = 0; q < GROUP; q++)
            values[q][i] = similarity(dots[q][column], norms[q], norm);
        }
      });
      __syncthreads();
      for (int row = threadIdx.x / WARP; row < n_rows; row += blockDim.x / WARP) {
        const float64* coefficients = terms.coefficients + row * n_terms + first;
        float64 totals[GROUP] = {};
#pragma unroll 8
        for (int i = lane; i < count; i += WARP) {
#pragma unroll
          for (int q = 0; q < GROUP; q++) totals[q] += coefficients[i] * values[q][i];
        }
        float64 own_total = 0;
#pragma unroll
        for (int q = 0; q < GROUP; q++) {
          const float64 total = warp_sum(totals[q]);
          if (lane == q) own_total = total;
        }
        if (lane < GROUP && top + lane < out.n_rows) {
          out(top + lane, pair_of(own, row, terms.n_classes)) += own_total;
        }
      }
      __syncthreads();
    }
  }
}
