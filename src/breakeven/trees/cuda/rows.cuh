// How the prediction kernels read their rows. REAL and HAS_SETS are macros, as in predictor.cu.

#include "trees/cuda/categories.cuh"

// Reads the model's used columns. A category becomes its index, or NaN if it is unknown.
struct FeatureReader {
  Matrix<const REAL> values;
  const int64* columns;
  CategoryLookup lookup;

  __device__ REAL operator()(int64 row, int column) const {
    const REAL value = values(row, columns[column]);
    if (!HAS_SETS || !lookup.is_categorical[column]) return value;
    const int index = category_index(lookup, column, value);
    return index < 0 ? __int_as_float(0x7fc00000) : REAL(index);
  }
};

// Copies a row for each of the block's threads to `tile`, as [column][row], so that no two lanes
// share a bank. Returns whether this thread has a row.
__device__ bool stage_rows(const FeatureReader& read, int n_columns, REAL* tile) {
  const int64 first_row = int64(blockIdx.x) * blockDim.x;
  const int n_rows = lesser<int64>(blockDim.x, read.values.n_rows - first_row), pitch = blockDim.x;
  if (read.values.column_step < read.values.row_step) {
    // From row-major input, a warp reads 8 columns of 4 rows. That takes whole memory sectors, at
    // the price of 8 lanes writing to each bank.
    const int lane = threadIdx.x % 8;
    for (int tile_row = threadIdx.x / 8; tile_row < n_rows; tile_row += blockDim.x / 8) {
#pragma unroll 8
      for (int column = lane; column < n_columns; column += 8) {
        tile[column * pitch + tile_row] = read(first_row + tile_row, column);
      }
    }
  } else if (threadIdx.x < n_rows) {
    for (int column = 0; column < n_columns; column++) {
      tile[column * pitch + threadIdx.x] = read(first_row + threadIdx.x, column);
    }
  }
  __syncthreads();
  return threadIdx.x < n_rows;
}
