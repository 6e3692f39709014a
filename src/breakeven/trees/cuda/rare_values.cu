// The twin of `_mark` in rare_values.py. A thread takes a cell. Macro: VALUE.

#include "trees/cuda/arithmetic.cuh"
#include "trees/cuda/categories.cuh"

extern "C" __global__ void mark_unseen(Matrix<const VALUE> values, const int64* places,
                                       Matrix<const float64> known, const int64* counts,
                                       bool* marks, int64 n_marks) {
  const uint32 cell = blockIdx.x * blockDim.x + threadIdx.x, n_columns = known.n_rows;
  if (cell >= values.n_rows * n_columns) return;
  const int row = cell / n_columns, column = cell % n_columns;
  const float64 value = values(row, places[column]);
  int at = 0;
  for (int count = counts[column]; count > 1; count -= count / 2) {
    if (known(column, at + count / 2) <= value) at += count / 2;
  }
  if (value == value && !(counts[column] && known(column, at) == value)) {
    marks[row * n_marks + column % n_marks] = true;
  }
}
