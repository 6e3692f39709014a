// The kernel of ../metrics.py.

#include "boosting/cuda/fit.cuh"

extern "C" __global__ void apply_exp_or_log(int64 n_values, float64* values, int64 takes_log) {
  FOR_EACH_IN_GRID(i, n_values) {
    values[i] = takes_log ? portable_log(values[i]) : portable_exp(values[i]);
  }
}
