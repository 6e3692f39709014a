// Maps values to bin indices: the twin of cpu/binning.py.
//
// Macros: REAL is the type of the values, and CODE is the type of the bin indices.

#include "trees/cuda/categories.cuh"

// The first steps of each binary search read a coarse copy of the thresholds in shared memory. With
// one-byte bin indices and float32 values, that copy is complete.
constexpr int SHARED_THRESHOLDS = 1024 / sizeof(REAL);

// A block takes one stripe of `width` columns, and each thread stays in one column of it.
extern "C" __global__ void map_to_bins(Matrix<const REAL> values, const REAL* all_thresholds,
                                       int64 n_thresholds, CategoryLookup lookup,
                                       const CODE* category_bins, int64 missing_bin, CODE* binned,
                                       int64 n_rows, int64 width, int64 first_row) {
  // With this layout, no two columns share a memory bank.
  __shared__ REAL coarse[SHARED_THRESHOLDS][MAX_STRIPE_WIDTH];
  const int lane = threadIdx.x % width, rows_per_block = blockDim.x / width;
  const int64 column = blockIdx.x * width + lane;
  const bool has_column = column < values.n_columns;  // The last stripe may be padded.
  const int n_coarse = lesser<int64>(n_thresholds, SHARED_THRESHOLDS);
  const int stride = n_thresholds / n_coarse;
  const REAL* thresholds = all_thresholds + column * n_thresholds;
  for (int i = threadIdx.x / width; has_column && i < n_coarse; i += rows_per_block) {
    coarse[i][lane] = thresholds[(i + 1) * stride - 1];
  }
  __syncthreads();

  const bool is_categorical = has_column && lookup.is_categorical[column];
  CODE* out = binned + (blockIdx.x * n_rows + first_row) * width + lane;
  for (int64 row = blockIdx.y * rows_per_block + threadIdx.x / width; row < values.n_rows;
       row += gridDim.y * rows_per_block) {
    int bin = 0;
    if (is_categorical) {
      const int index = category_index(lookup, column, values(row, column));
      bin = index < 0 ? missing_bin : category_bins[lookup.starts[column] + index];
    } else if (has_column) {
      const REAL value = values(row, column);
      for (int step = n_coarse / 2; step; step /= 2) {
        if (coarse[bin + step - 1][lane] < value) bin += step;
      }
      bin *= stride;
      for (int step = stride / 2; step; step /= 2) {
        if (thresholds[bin + step - 1] < value) bin += step;
      }
      bin = value != value ? missing_bin : bin + (bin >= missing_bin);
    }
    out[row * width] = bin;
  }
}
