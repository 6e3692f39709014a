// What both files of kernels read from a `RowState`.

#include "svm/linear/structs.py"

// An entry of the diagonal matrix A. `index` counts the rows of all problems.
__device__ inline float64 active_weight(const RowState& state, int64 index) {
  return state.is_active[index] ? fabs(state.signed_weights[index]) : 0;
}
