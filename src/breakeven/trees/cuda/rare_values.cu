// Finds the values that the bin sample missed: the twin of cpu/rare_values.py.
//
// Macro: VALUE is the type of the values.

// Marks each value of `columns[i]` that is not NaN and not among the first `n_seen[i]` values in
// row i of `seen`, which are sorted. A thread takes one cell. `marks_per_row` is 1 to mark whole
// rows, or the number of `columns` to mark cells.
extern "C" __global__ void mark_unseen(Matrix<const VALUE> values, const int64* columns,
                                       Matrix<const float64> seen, const int64* n_seen,
                                       bool* marks, int64 marks_per_row) {
  const uint32 cell = blockIdx.x * blockDim.x + threadIdx.x, n_columns = seen.n_rows;
  if (cell >= values.n_rows * n_columns) return;
  const int row = cell / n_columns, i = cell % n_columns;
  const float64 value = values(row, columns[i]);
  int index = 0;
  for (int count = n_seen[i]; count > 1; count -= count / 2) {
    if (seen(i, index + count / 2) <= value) index += count / 2;
  }
  if (value == value && !(n_seen[i] && seen(i, index) == value)) {
    marks[row * marks_per_row + i % marks_per_row] = true;
  }
}
