// A standardised copy of the data, for cuBLAS. Input and output may differ in their memory order,
// so squares pass through shared memory, and both sides are visited along their own lines.

#include "decomposition/cuda/centring.cuh"

constexpr int SIDE = 32;
constexpr int WARPS = 8;

extern "C" __global__ void standardize(Matrix<const VALUE> data, int64 data_is_row_major,
                                       const Centring* __restrict__ centring, Matrix<REAL> out,
                                       int64 out_is_row_major) {
  __shared__ REAL square[SIDE][SIDE + 1];  // Padded, so that a column spans all banks.
  const unsigned squares_across = (data.n_columns + SIDE - 1) / SIDE;
  const int64 top = int64(blockIdx.x / squares_across) * SIDE;
  const int64 left = int64(blockIdx.x % squares_across) * SIDE;
  const int lane = threadIdx.x % SIDE, warp = threadIdx.x / SIDE;

#pragma unroll
  for (int i = 0; i < SIDE; i += WARPS) {
    const int down = data_is_row_major ? warp + i : lane;
    const int across = data_is_row_major ? lane : warp + i;
    if (top + down < data.n_rows && left + across < data.n_columns) {
      square[down][across] = centring[left + across](data(top + down, left + across));
    }
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < SIDE; i += WARPS) {
    const int down = out_is_row_major ? warp + i : lane;
    const int across = out_is_row_major ? lane : warp + i;
    if (top + down < data.n_rows && left + across < data.n_columns) {
      out(top + down, left + across) = square[down][across];
    }
  }
}
