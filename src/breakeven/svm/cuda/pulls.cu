// The third stage of a round: every pull learns of the coefficients that moved. A thread takes one
// variable, or a mirrored pair of them. This stage moves nearly all of the solver's bytes.

#include "svm/cuda/layout.cuh"
#include "svm/cuda/similarity.cuh"

constexpr int READ_AT_ONCE = 8;

struct __align__(16) Change {
  float64 amount;
  int32 slot;
  REAL norm;
};

extern "C" __global__ void update(const Batch batch) {
  extern __shared__ Change changes[];
  const int index = batch.active[blockIdx.x];
  const Problem& problem = batch.problems[index];
  const int64 n_updated = problem.is_mirrored ? problem.n_positive : problem.n_variables;
  const int n_changed = problem.n_changed;
  if (problem.status > RUNNING || blockIdx.y * blockDim.x >= n_updated || !n_changed) return;

  const int64 set = index * batch.set_size;
  const int n_padded = (n_changed + READ_AT_ONCE - 1) / READ_AT_ONCE * READ_AT_ONCE;
  for (int i = threadIdx.x; i < n_padded; i += blockDim.x) {
    const int64 place = set + batch.changed[set + lesser(i, n_changed - 1)];
    const float64 amount = i < n_changed ? batch.changes[set + i] : 0;
    changes[i] = {amount, batch.member_slots[place], batch.norms[batch.member_rows[place]]};
  }
  __syncthreads();

  with_kernel(problem.kernel, [&](auto similarity) {
    const int64 step = int64(gridDim.y) * blockDim.x;
    for (int64 own = blockIdx.y * blockDim.x + threadIdx.x; own < n_updated; own += step) {
      const int row = batch.rows[problem.first + own];
      const REAL norm = batch.norms[row], *column = batch.products + row;
      const uint32 width = batch.width;
      float64 sum = 0;
      for (const Change* some = changes; some < changes + n_padded; some += READ_AT_ONCE) {
        REAL dots[READ_AT_ONCE];
#pragma unroll
        for (int i = 0; i < READ_AT_ONCE; i++)
          dots[i] = column[uint64(uint32(some[i].slot)) * width];
#pragma unroll
        for (int i = 0; i < READ_AT_ONCE; i++) {
          sum += some[i].amount * similarity(dots[i], some[i].norm, norm);
        }
      }
      batch.pulls[problem.first + own] -= sum;
      if (problem.is_mirrored) batch.pulls[problem.first + problem.n_positive + own] -= sum;
    }
  });
}
