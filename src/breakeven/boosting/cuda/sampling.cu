// The kernels of ../stepwise/sampling.py.

#include "boosting/cuda/fit.cuh"

extern "C" __global__ void draw_rows(int64 n_rows, int64 key, const int64* row_numbers,
                                     const bool* is_training, const float64* chances, bool* out) {
  FOR_EACH_IN_GRID(row, n_rows) {
    out[row] = is_training[row] && uniform(key, row_numbers[row]) < chances[row];
  }
}

// Finds the leading bits of each row's sum of absolute gradients, and counts the rows by them.
extern "C" __global__ void count_magnitudes(int64 n_rows, int64 n_outputs,
                                            const GradientPair* gradients, const bool* is_training,
                                            int16* magnitudes, int32* counts) {
  __shared__ int32 of_block[N_MAGNITUDES];
  for (int i = threadIdx.x; i < N_MAGNITUDES; i += THREADS) of_block[i] = 0;
  __syncthreads();
  FOR_EACH_IN_GRID(row, n_rows) {
    float32 total = 0;
    for (int64 i = row; i < n_outputs * n_rows; i += n_rows) total += fabsf(gradients[i].gradient);
    const int magnitude = magnitudes[row] = __float_as_int(total) >> (31 - MAGNITUDE_BITS);
    if (is_training[row]) atomicAdd(of_block + magnitude, 1);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < N_MAGNITUDES; i += THREADS) {
    if (of_block[i]) atomicAdd(counts + i, of_block[i]);
  }
}

// Gives each row its magnitude's chance, and divides its gradients and hessians by that.
extern "C" __global__ void amplify(int64 n_rows, int64 n_outputs, GradientPair* gradients,
                                   const int16* magnitudes, const float64* chance_of_magnitude,
                                   float64* chances) {
  FOR_EACH_IN_GRID(row, n_rows) {
    const float64 factor = 1 / (chances[row] = chance_of_magnitude[magnitudes[row]]);
    for (int64 i = row; i < n_outputs * n_rows; i += n_rows) {
      const GradientPair pair = gradients[i];
      gradients[i] = {float32(clamp_abs(pair.gradient * factor, MAX_GRADIENT)),
                      float32(clamp_abs(pair.hessian * factor, MAX_GRADIENT))};
    }
  }
}
