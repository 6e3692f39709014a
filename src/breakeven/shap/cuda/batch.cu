// The first and the last step of a batch: the twins of `read_tiles` and `write_values` in
// cpu/tiles.py. The macro REAL is the type of the values.

#define HAS_SETS 1
#define SPILLS 0
#include "shap/cuda/rows.cuh"
#include "trees/cuda/rows.cuh"

// The grid has a thread for each row of `out`, which is [column][row] and may have spare rows.
extern "C" __global__ void read_rows(Matrix<const REAL> values, const int64* columns,
                                     CategoryLookup lookup, int64 n_used, REAL* out) {
  const FeatureReader read = {values, columns, lookup};
  const int64 row = int64(blockIdx.x) * BLOCK_ROWS + threadIdx.x, pitch = gridDim.x * BLOCK_ROWS;
  for (int column = 0; column < n_used; column++) {
    out[column * pitch + row] = read(lesser(row, values.n_rows - 1), column);
  }
}

// The grid's first axis is the rows, and its second strides over the used columns of all outputs.
extern "C" __global__ void write_values(const int64* sums, Destination to, int64 n_rows,
                                        float64* out) {
  const int64 row = int64(blockIdx.x) * BLOCK_ROWS + threadIdx.x, pitch = gridDim.x * BLOCK_ROWS;
  if (row >= n_rows) return;
  const int64 n_partners = to.has_pairs ? to.n_columns : 1;
  for (int64 item = blockIdx.y; item < to.n_used * to.n_outputs; item += gridDim.y) {
    const int i = item / to.n_outputs, output = item % to.n_outputs, source = to.sources[output];
    const int64 column = to.used_columns[i];
    const float64 scale = to.scales[output] / FIXED_ONE;
    float64* partners = out + (row * to.n_columns + column) * n_partners * to.n_outputs + output;
    float64 value = sums[cell_index(to.n_used, to.has_pairs, source, i, i) * pitch + row];
    for (int j = 0; j < to.n_used * to.has_pairs; j++) {
      if (j == i) continue;
      const float64 half = 0.5 * sums[cell_index(to.n_used, true, source, i, j) * pitch + row];
      partners[to.used_columns[j] * to.n_outputs] = half * scale;
      value -= half;
    }
    partners[column * to.has_pairs * to.n_outputs] = value * scale;
  }
}
