// The kernels of ../stepwise/sums.py.

#include "boosting/cuda/fit.cuh"

// Finds the largest magnitude of a gradient and of a hessian, as their bits.
extern "C" __global__ void find_largest(int64 n_rows, const GradientPair* gradients, int32* out) {
  __shared__ int32 of_block[2];
  if (threadIdx.x < 2) of_block[threadIdx.x] = 0;
  __syncthreads();
  int32 gradient = 0, hessian = 0;
  FOR_EACH_IN_GRID(row, n_rows) {
    const GradientPair pair = gradients[row];
    gradient = greater(gradient, __float_as_int(pair.gradient) & 0x7fffffff);
    hessian = greater(hessian, __float_as_int(pair.hessian) & 0x7fffffff);
  }
  atomicMax(of_block, gradient), atomicMax(of_block + 1, hessian);
  __syncthreads();
  if (threadIdx.x < 2) atomicMax(out + threadIdx.x, of_block[threadIdx.x]);
}

extern "C" __global__ void sum_by_key(int64 n_rows, const int32* keys, const bool* is_used,
                                      const GradientPair* gradients, float64 gradient_scale,
                                      float64 hessian_scale, float64 square_scale, uint64* out,
                                      int64 n_copies, int64 n_keys) {
  uint64* table = out + blockIdx.x % n_copies * n_keys * N_KEY_SUMS;
  FOR_EACH_IN_GRID(row, n_rows) {
    if (!is_used[row]) continue;
    const GradientPair pair = gradients[row];
    const float64 gradient = pair.gradient * gradient_scale;
    const int64 hessian = ceil(pair.hessian * hessian_scale);
    uint64* sums = table + keys[row] * N_KEY_SUMS;
    atomicAdd(sums + GRADIENT_SUM, uint64(int64(gradient)));
    atomicAdd(sums + HESSIAN_SUM, uint64(hessian));
    atomicAdd(sums + SQUARE_SUM, uint64(int64(gradient * gradient * square_scale)));
    atomicAdd(sums + ROW_COUNT, uint64(hessian > 0));
  }
}

// Adds `values[output, key]` to `out[output, row]`.
extern "C" __global__ void add_by_key(int64 n_rows, const int32* keys, const float64* values,
                                      int64 n_outputs, int64 n_keys, float64* out) {
  FOR_EACH_IN_GRID(row, n_rows) {
    for (int64 output = 0; output < n_outputs; output++) {
      out[output * n_rows + row] += values[output * n_keys + keys[row]];
    }
  }
}
