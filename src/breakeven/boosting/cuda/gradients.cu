// Computes each row's gradient and hessian.

#include "boosting/cuda/fit.cuh"
#include "boosting/cuda/objectives.cuh"

__device__ int exponent_of(float32 value) { return __float_as_int(value) >> 23 & 255; }

__device__ GradientPair weighted_gradient(const Fit& fit, int64 output, int64 row) {
  const TrainParams& params = fit.params;
  float64 y = fit.targets(output)[row], raw = fit.state.raw[output * params.n_rows + row];
  if (params.objective == MULTINOMIAL) {
    y = y == output;
    raw -= fit.state.log_sum_exp[row];
  }
  const float64 weight =
      (params.is_weighted ? fit.data.weights[row] : 1) * !fit.data.is_held_out[row];
  Evaluation result = evaluate_objective(params.objective, y, raw, fit.data.alphas[output]);
  if (params.objective == EXTERNAL) {  // Its values are in place, but not yet weighted.
    const GradientPair given = fit.gradients(output)[row];
    result.gradient = given.gradient, result.hessian = given.hessian;
  }
  // The inner clamp keeps a weight of 0 from meeting an infinity, and the outer fits float32.
  return {float32(clamp_abs(weight * clamp_abs(result.gradient, MAX_GRADIENT), MAX_GRADIENT)),
          float32(clamp_abs(weight * clamp_abs(result.hessian, MAX_GRADIENT), MAX_GRADIENT))};
}

// Computes the gradients of all outputs, for a stepwise fit.
extern "C" __global__ void evaluate_gradients(Fit fit) {
  for (int64 output = blockIdx.y; output < fit.params.n_outputs; output += gridDim.y) {
    FOR_EACH_IN_GRID(row, fit.params.n_rows) {
      fit.gradients(output)[row] = weighted_gradient(fit, output, row);
    }
  }
}

// Also counts the exponents, from which `init_root` chooses the scales of quantization.
extern "C" __global__ void compute_gradients(Fit fit) {
  const Schedule schedule = *fit.workspace.schedule;
  if (!is_at(schedule, NOT_STARTED, blockIdx.y)) return;
  __shared__ int32 counts[2 * N_EXPONENTS];
  for (int i = threadIdx.x; i < 2 * N_EXPONENTS; i += THREADS) counts[i] = 0;
  __syncthreads();

  const int64 first_output = schedule.first_output + blockIdx.y;
  for (int64 output = first_output; output < first_output + fit.params.leaf_size; output++) {
    FOR_EACH_IN_GRID(row, fit.params.n_rows) {
      GradientPair* stored = fit.gradients(output) + row;
      const bool is_given = fit.params.is_stepwise;
      const GradientPair pair = is_given ? *stored : weighted_gradient(fit, output, row);
      if (!is_given) *stored = pair;
      atomicAdd(counts + exponent_of(pair.gradient), 1);
      atomicAdd(counts + N_EXPONENTS + exponent_of(pair.hessian), 1);
    }
  }
  __syncthreads();
  int32* totals = fit.workspace.exponent_counts + blockIdx.y * 2 * N_EXPONENTS;
  for (int i = threadIdx.x; i < 2 * N_EXPONENTS; i += THREADS) {
    if (counts[i]) atomicAdd(totals + i, counts[i]);
  }
}

// Computes the log of the softmax's denominator for each row.
extern "C" __global__ void compute_log_sum_exp(Fit fit) {
  if (!ends_round(*fit.workspace.schedule, fit.params)) return;
  const int64 step = fit.params.n_rows, end = fit.params.n_outputs * step;
  FOR_EACH_IN_GRID(row, step) {
    float64 largest = -infinity(), sum = 0;
    for (int64 i = row; i < end; i += step) largest = greater(largest, fit.state.raw[i]);
    for (int64 i = row; i < end; i += step) sum += portable_exp(fit.state.raw[i] - largest);
    fit.state.log_sum_exp[row] = largest + portable_log(sum);
  }
}
