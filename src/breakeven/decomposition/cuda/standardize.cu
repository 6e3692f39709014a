// Makes a standardized copy of dense data for cuBLAS. The input and the output may differ in memory
// order, so each block passes one square through shared memory, as a tiled transpose does. Both the
// loads and the stores are then coalesced.

#include "decomposition/cuda/standardizer.cuh"
#include "decomposition/structs.py"

extern "C" __global__ void standardize(Matrix<const VALUE> data, int64 data_is_row_major,
                                       const ColumnStandardizer* __restrict__ features,
                                       Matrix<REAL> out, int64 out_is_row_major) {
  __shared__ REAL square[SQUARE_SIDE][SQUARE_SIDE + 1];  // The padding avoids bank conflicts.
  const unsigned squares_across = (data.n_columns + SQUARE_SIDE - 1) / SQUARE_SIDE;
  const int64 top = int64(blockIdx.x / squares_across) * SQUARE_SIDE;
  const int64 left = int64(blockIdx.x % squares_across) * SQUARE_SIDE;
  const int lane = threadIdx.x % SQUARE_SIDE, warp = threadIdx.x / SQUARE_SIDE;

#pragma unroll
  for (int i = 0; i < SQUARE_SIDE; i += BLOCK_WARPS) {
    const int row = data_is_row_major ? warp + i : lane;
    const int column = data_is_row_major ? lane : warp + i;
    if (top + row < data.n_rows && left + column < data.n_columns) {
      square[row][column] = features[left + column](data(top + row, left + column));
    }
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < SQUARE_SIDE; i += BLOCK_WARPS) {
    const int row = out_is_row_major ? warp + i : lane;
    const int column = out_is_row_major ? lane : warp + i;
    if (top + row < data.n_rows && left + column < data.n_columns) {
      out(top + row, left + column) = square[row][column];
    }
  }
}
