// The gradients and losses of an accelerated failure time model.

#include "boosting/cuda/fit.cuh"
#include "boosting/cuda/objectives.cuh"

constexpr float64 LOG_SQRT_TWO_PI = 0.9189385332046728;

struct Density {
  float64 log, slope, negative_curvature;
};

__device__ Density density(int distribution, float64 z) {
  if (distribution == NORMAL) return {-0.5 * z * z - LOG_SQRT_TWO_PI, -z, 1};
  const float64 power = portable_exp(z), sum = 1 + power;
  if (distribution == EXTREME) return {z - power, 1 - power, power};
  return {z - 2 * portable_log(sum), (1 - power) / sum, 2 * power / sum / sum};
}

// The log of the probability above z, or of that below it.
__device__ float64 log_tail(int distribution, float64 z, bool is_upper) {
  if (distribution == EXTREME) {
    const float64 power = portable_exp(z);
    return is_upper ? -power : z < -18 ? z : portable_log(1 - portable_exp(-power));
  }
  if (!is_upper) z = -z;
  if (distribution == LOGISTIC) return -portable_log(1 + portable_exp(z));
  const float64 log_density = -0.5 * z * z - LOG_SQRT_TWO_PI;
  if (fabs(z) <= 3) {
    float64 series = 1;
#pragma unroll
    for (int odd = 61; odd > 1; odd -= 2) series = 1 + z * z * (1.0 / odd) * series;
    return portable_log(0.5 - portable_exp(log_density) * z * series);
  }
  float64 above = 1, below = fabs(z);
  for (int term = 40; term; term--) {
    const float64 next = fabs(z) * below + term * above;
    above = below, below = next;
  }
  if (z > 0) return log_density + portable_log(above / below);
  return portable_log(1 - portable_exp(log_density) * (above / below));
}

// Evaluates an interval of z, at a scale of 1.
__device__ Evaluation interval(int distribution, float64 low, float64 high, float64 max_z) {
  const bool has_low = low > -MAX_Z - 10, has_high = high < max_z + 10;
  if (!has_low && !has_high) return {};
  const bool is_upper = !has_high || low > 0;
  float64 log_probability = log_tail(distribution, is_upper ? low : high, is_upper);
  if (has_low && has_high) {
    const float64 beyond = log_tail(distribution, is_upper ? high : low, is_upper);
    log_probability += portable_log(greater(1 - portable_exp(beyond - log_probability), 1e-15));
  }
  float64 gradient = 0, bend = 0;
  for (int sign = -1; sign <= 1; sign += 2) {
    if (!(sign > 0 ? has_high : has_low)) continue;
    const Density at = density(distribution, sign > 0 ? high : low);
    const float64 ratio = sign * portable_exp(at.log - log_probability);
    gradient += ratio, bend += ratio * at.slope;
  }
  return {-log_probability, gradient, gradient * gradient - bend};
}

extern "C" __global__ void evaluate_aft(int64 n_rows, const float64* lower, const float64* upper,
                                        const float64* raw, int64 distribution, float64 scale,
                                        GradientPair* out, float64* losses) {
  const float64 max_z = distribution == EXTREME ? MAX_EXTREME_Z : MAX_Z;
  FOR_EACH_IN_GRID(row, n_rows) {
    const float64 low = (lower[row] - raw[row]) / scale, high = (upper[row] - raw[row]) / scale;
    const float64 shift = greater(low - max_z, 0.0) + lesser(high + MAX_Z, 0.0);
    Evaluation result;
    if (lower[row] == upper[row]) {
      const Density at = density(distribution, low - shift);
      result = {portable_log(scale) + lower[row] - at.log, at.slope, at.negative_curvature};
    } else {
      result = interval(distribution, low - shift, high - shift, max_z);
    }
    losses[row] = result.loss;
    out[row] = {float32(result.gradient / scale),
                float32(greater(result.hessian, 0.0) / scale / scale)};
  }
}
