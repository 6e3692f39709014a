// Each objective's `evaluate` from ../objectives/, with the same operations in the same order.

#include "boosting/structs.py"
#include "trees/cuda/arithmetic.cuh"

// The compiler drops the members that a caller does not use.
struct Evaluation {
  float64 loss, gradient, hessian;
};

// An `ObjectiveId` that has no specialisation below fails to compile.
template <int ID>
__device__ Evaluation evaluate(float64 y, float64 raw, float64 alpha) = delete;

template <>
__device__ Evaluation evaluate<SQUARED_ERROR>(float64 y, float64 raw, float64 alpha) {
  return {0.5 * ((raw - y) * (raw - y)), raw - y, 1};
}

template <>
__device__ Evaluation evaluate<ABSOLUTE_ERROR>(float64 y, float64 raw, float64 alpha) {
  return {fabs(raw - y), raw > y ? 1.0 : raw < y ? -1.0 : 0.0, 1};
}

template <>
__device__ Evaluation evaluate<QUANTILE>(float64 y, float64 raw, float64 alpha) {
  const float64 loss = raw > y ? (1 - alpha) * (raw - y) : alpha * (y - raw);
  return {loss, raw > y ? 1 - alpha : raw < y ? -alpha : 0.0, 1};
}

template <>
__device__ Evaluation evaluate<POISSON>(float64 y, float64 raw, float64 alpha) {
  const float64 mean = portable_exp(raw);
  return {mean - y * raw, mean - y, mean};
}

template <>
__device__ Evaluation evaluate<GAMMA>(float64 y, float64 raw, float64 alpha) {
  const float64 ratio = y * portable_exp(-raw);
  return {raw + ratio, 1 - ratio, ratio};
}

template <>
__device__ Evaluation evaluate<BINOMIAL>(float64 y, float64 raw, float64 alpha) {
  const float64 loss = portable_log(1 + portable_exp(-fabs(raw))) + (greater(raw, 0.0) - y * raw);
  const float64 probability = 1 / (1 + portable_exp(-raw));
  return {loss, probability - y, probability * greater(1 - probability, 0.0)};
}

template <>
__device__ Evaluation evaluate<MULTINOMIAL>(float64 y, float64 raw, float64 alpha) {
  const float64 probability = portable_exp(raw);
  return {-raw, probability - y, probability * greater(1 - probability, 0.0)};
}

template <>
__device__ Evaluation evaluate<TWEEDIE>(float64 y, float64 raw, float64 alpha) {
  const float64 low = y * portable_exp((1 - alpha) * raw), high = portable_exp((2 - alpha) * raw);
  const float64 loss = high / (2 - alpha) - low / (1 - alpha);
  return {loss, high - low, (2 - alpha) * high - (1 - alpha) * low};
}

template <>
__device__ Evaluation evaluate<HUBER>(float64 y, float64 raw, float64 alpha) {
  const float64 error = raw - y, clipped = clamp_abs(error, alpha);
  return {clipped * (error - 0.5 * clipped), clipped, alpha / greater(fabs(error), alpha)};
}

template <>
__device__ Evaluation evaluate<PSEUDO_HUBER>(float64 y, float64 raw, float64 alpha) {
  const float64 error = raw - y, root = sqrt(1 + error / alpha * (error / alpha));
  return {error * error / (root + 1), error / root, fmax(1 / (root * root), 0.5) / root};
}

template <>
__device__ Evaluation evaluate<ABSOLUTE_PERCENTAGE_ERROR>(float64 y, float64 raw, float64 alpha) {
  const float64 weight = 1 / fabs(y);
  return {fabs(raw - y) * weight, raw > y ? weight : raw < y ? -weight : 0.0, weight};
}

template <>
__device__ Evaluation evaluate<SQUARED_LOG_ERROR>(float64 y, float64 raw, float64 alpha) {
  const float64 mean = portable_exp(raw), slope = mean / (1 + mean);
  const float64 error = portable_log((1 + mean) / (1 + y));
  return {0.5 * (error * error), error * slope, slope * greater(slope, fabs(error) * (1 - slope))};
}

template <>
__device__ Evaluation evaluate<EXTERNAL>(float64 y, float64 raw, float64 alpha) {
  return {y, 0, 0};
}

// Expands to `if (objective == 0) ... else if ...` over every `ObjectiveId`.
template <int ID = 0>
__device__ Evaluation evaluate_objective(int objective, float64 y, float64 raw, float64 alpha) {
  if constexpr (ID == N_OBJECTIVES) {
    const float64 not_a_number = infinity() - infinity();  // No fit gets here.
    return {not_a_number, not_a_number, not_a_number};
  } else {
    if (objective == ID) return evaluate<ID>(y, raw, alpha);
    return evaluate_objective<ID + 1>(objective, y, raw, alpha);
  }
}
