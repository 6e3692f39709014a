// The third stage of a round: gradient -= K[:, changed] @ alpha_deltas.
//
// A thread takes one row of a problem at a time: one variable, or in regression the row's two.
// This stage moves nearly all of the solver's bytes, so each thread keeps several loads in flight.

#include "svm/cuda/kernel_functions.cuh"
#include "svm/structs.py"

constexpr int LOADS_IN_FLIGHT = 8;

struct __align__(16) AlphaDelta {
  float64 amount;
  int32 slot;
  REAL sq_norm;
};

extern "C" __global__ void update_gradient(const SmoBatch batch, const DotProducts dots, REAL*,
                                           const int32* active) {
  extern __shared__ AlphaDelta deltas[];
  const int index = active[blockIdx.x];
  const BinaryProblem& problem = batch.problems[index];
  const int64 n_rows = problem.is_regression ? problem.n_positive : problem.n_variables;
  const int n_changed = problem.n_changed;
  if (problem.status > RUNNING || blockIdx.y * blockDim.x >= n_rows || !n_changed) return;

  // The list is padded with deltas of zero, so that the inner loop needs no test for its end.
  const int64 set_start = index * batch.set_size;
  const int n_padded = (n_changed + LOADS_IN_FLIGHT - 1) / LOADS_IN_FLIGHT * LOADS_IN_FLIGHT;
  for (int i = threadIdx.x; i < n_padded; i += blockDim.x) {
    const int64 at = set_start + batch.changed_positions[set_start + lesser(i, n_changed - 1)];
    const float64 amount = i < n_changed ? batch.alpha_deltas[set_start + i] : 0;
    deltas[i] = {amount, batch.set_slots[at], dots.sq_norms[batch.set_rows[at]]};
  }
  __syncthreads();

  with_kernel_function(problem, [&](auto kernel) {
    const int64 start = blockIdx.y * blockDim.x + threadIdx.x, step = int64(gridDim.y) * blockDim.x;
    for (int64 variable = start; variable < n_rows; variable += step) {
      const int row = batch.rows[problem.offset + variable];
      const REAL sq_norm = dots.sq_norms[row], *column = dots.values + row;
      const uint32 stride = dots.stride;
      float64 sum = 0;
      for (const AlphaDelta* group = deltas; group < deltas + n_padded; group += LOADS_IN_FLIGHT) {
        REAL loaded[LOADS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++)
          loaded[i] = column[uint64(uint32(group[i].slot)) * stride];
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++)
          sum += group[i].amount * kernel(loaded[i], group[i].sq_norm, sq_norm);
      }
      batch.gradient[problem.offset + variable] -= sum;
      if (problem.is_regression)
        batch.gradient[problem.offset + problem.n_positive + variable] -= sum;
    }
  });
}
