// Values to codes. Macros: REAL, CODE.

#include "trees/cuda/arithmetic.cuh"
#include "trees/cuda/categories.cuh"

constexpr CODE MISSING = CODE(-1);
constexpr int STRIPE = 32;
// The first steps of each search read shared memory, laid out [edge][column] so that no two lanes
// share a bank. With one-byte codes and float32 values, that is every step.
constexpr int SHARED_EDGES = 1024 / sizeof(REAL);

// A block takes one stripe of columns, and each thread keeps to one column of it.
extern "C" __global__ void encode(Matrix<const REAL> values, const REAL* edges, int64 n_edges,
                                  Lookup lookup, const CODE* category_bins, CODE* codes,
                                  int64 n_rows, int64 width, int64 first_row) {
  __shared__ REAL coarse[SHARED_EDGES][STRIPE];
  const int place = threadIdx.x % width, rows_a_block = blockDim.x / width;
  const int64 column = blockIdx.x * width + place;
  const bool is_real = column < values.n_columns;
  const int n_coarse = lesser<int64>(n_edges, SHARED_EDGES), gap = n_edges / n_coarse;
  const REAL* own_edges = edges + column * n_edges;
  for (int edge = threadIdx.x / width; is_real && edge < n_coarse; edge += rows_a_block) {
    coarse[edge][place] = own_edges[(edge + 1) * gap - 1];
  }
  __syncthreads();

  const bool is_categorical = is_real && lookup.is_categorical[column];
  CODE* out = codes + (blockIdx.x * n_rows + first_row) * width + place;
  for (int64 row = blockIdx.y * rows_a_block + threadIdx.x / width; row < values.n_rows;
       row += gridDim.y * rows_a_block) {
    int code = 0;
    if (is_categorical) {
      const int index = lookup.index(column, values(row, column));
      code = index < 0 ? MISSING : category_bins[lookup.starts[column] + index];
    } else if (is_real) {
      const REAL value = values(row, column);
      for (int step = n_coarse / 2; step; step /= 2) {
        if (coarse[code + step - 1][place] < value) code += step;
      }
      code *= gap;
      for (int step = gap / 2; step; step /= 2) {
        if (own_edges[code + step - 1] < value) code += step;
      }
      if (value != value) code = MISSING;
    }
    out[row * width] = code;
  }
}
