// Stores and checks a custom loss's values: the twin of ../cpu/custom_loss.py.

#include "boosting/cuda/fit.cuh"

extern "C" __global__ void store_gradients(int64 n_rows, const float64* gradients,
                                           const float64* hessians, GradientPair* out,
                                           int64 n_outputs, int64 n_all_rows, int64 first_row,
                                           int32* flags) {
  bool is_valid = true, has_gradient = false, has_hessian = false;
  FOR_EACH_IN_GRID(row, n_rows) {
    for (int64 output = 0; output < n_outputs; output++) {
      const float64 gradient = gradients[row * n_outputs + output];
      const float64 hessian = hessians[row * n_outputs + output];
      out[output * n_all_rows + first_row + row] = {float32(gradient), float32(hessian)};
      is_valid &= fabs(gradient) < infinity() && hessian >= 0 && hessian < infinity();
      has_gradient |= gradient != 0, has_hessian |= hessian != 0;
    }
  }
  if (!is_valid) flags[HAS_INVALID] = 1;
  if (has_gradient) flags[HAS_GRADIENT] = 1;
  if (has_hessian) flags[HAS_HESSIAN] = 1;
}
