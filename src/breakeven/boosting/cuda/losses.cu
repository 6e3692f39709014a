// Sums the rows' losses in fixed point, with one kernel for each of the two passes.

#include "boosting/cuda/fit.cuh"
#include "boosting/cuda/objectives.cuh"

__device__ float64 weighted_loss(const Fit& fit, int64 row) {
  const TrainParams& params = fit.params;
  float64 loss = 0;
  if (params.objective == MULTINOMIAL) {
    const int64 output = fit.data.targets[row];
    loss = -(fit.state.raw[output * params.n_rows + row] - fit.state.log_sum_exp[row]);
  } else {
    for (int64 output = 0; output < params.n_outputs; output++) {
      const float64 y = fit.targets(output)[row], raw = fit.state.raw[output * params.n_rows + row];
      loss += evaluate_objective(params.objective, y, raw, fit.data.alphas[output]).loss;
    }
  }
  return clamp_abs(loss, MAX_LOSS) * (params.is_weighted ? fit.data.weights[row] : 1);
}

extern "C" __global__ void find_max_exponents(Fit fit) {
  if (!ends_round(*fit.workspace.schedule, fit.params)) return;
  __shared__ int32 of_block[2];
  if (threadIdx.x < 2) of_block[threadIdx.x] = MIN_LOSS_EXPONENT;
  __syncthreads();
  int largest = 0, held_largest = 0;
  FOR_EACH_IN_GRID(row, fit.params.n_rows) {
    const int exponent = __double_as_longlong(fabs(weighted_loss(fit, row))) >> 52;
    largest = greater(largest, exponent * !fit.data.is_held_out[row]);
    held_largest = greater(held_largest, exponent * fit.data.is_held_out[row]);
  }
  atomicMax(of_block, largest), atomicMax(of_block + 1, held_largest);
  __syncthreads();
  if (threadIdx.x >= 2) return;
  Schedule& schedule = *fit.workspace.schedule;
  uint64* sums = schedule.losses + threadIdx.x * LOSS_WORDS;
  atomicMax(sums + MAX_EXPONENT, uint64(of_block[threadIdx.x]));
  if (blockIdx.x == 0 && threadIdx.x == 0) schedule.unsummed_losses = schedule.losses;
}

extern "C" __global__ void sum_losses(Fit fit) {
  uint64* sums = fit.workspace.schedule->unsummed_losses;
  if (!sums) return;
  const float64 scale = power_of_two(UNIT_EXPONENT - int(sums[MAX_EXPONENT]));
  const float64 held_scale = power_of_two(UNIT_EXPONENT - int(sums[LOSS_WORDS + MAX_EXPONENT]));
  int64 limbs[4] = {};
  FOR_EACH_IN_GRID(row, fit.params.n_rows) {
    const bool is_held_out = fit.data.is_held_out[row];
    const float64 scaled = weighted_loss(fit, row) * (is_held_out ? held_scale : scale);
    const int64 whole = floor(scaled);
    const int64 fraction = (scaled - floor(scaled)) * power_of_two(LIMB_BITS);
    if (is_held_out) {
      limbs[2] += whole, limbs[3] += fraction;
    } else {
      limbs[0] += whole, limbs[1] += fraction;
    }
  }
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const uint64 limb = warp_sum(limbs[i]);
    uint64* total = sums + i / 2 * LOSS_WORDS + (i % 2 ? FRACTION : WHOLE);
    if (limb && threadIdx.x % WARP == 0) atomicAdd(total, limb);
  }
}
