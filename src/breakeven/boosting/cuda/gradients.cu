// The twin of cpu/gradients.py, and the round's draw of rows.

#include "boosting/cuda/layout.cuh"
#include "boosting/cuda/scoring.cuh"

constexpr int LIMB_BITS = 31, UNIT_PEAK = 1022 + LIMB_BITS, LEAST_PEAK = 100;

struct Slope {
  float64 gradient, hessian;
};

__device__ Slope slope_of(const Rules& rules, float64 y, float64 raw) {
  if (rules.loss == SQUARED_ERROR) return {raw - y, 1};
  if ((rules.loss == ABSOLUTE_ERROR || rules.loss == QUANTILE) && raw == y) return {0, 1};
  if (rules.loss == ABSOLUTE_ERROR) return {raw > y ? 1.0 : -1.0, 1};
  if (rules.loss == QUANTILE) return {raw > y ? 1 - rules.quantile : -rules.quantile, 1};
  const float64 power = portable_exp(rules.loss == GAMMA || rules.loss == BINOMIAL ? -raw : raw);
  if (rules.loss == POISSON) return {power - y, power};
  if (rules.loss == GAMMA) return {1 - y * power, y * power};
  const float64 probability = rules.loss == BINOMIAL ? 1 / (1 + power) : power;
  return {probability - y, probability * greater(1 - probability, 0.0)};
}

__device__ float64 loss_of(const Rules& rules, float64 y, float64 raw) {
  switch (rules.loss) {
    case SQUARED_ERROR: return 0.5 * ((raw - y) * (raw - y));
    case ABSOLUTE_ERROR: return fabs(raw - y);
    case QUANTILE: return raw > y ? (1 - rules.quantile) * (raw - y) : rules.quantile * (y - raw);
    case POISSON: return portable_exp(raw) - y * raw;
    case GAMMA: return raw + y * portable_exp(-raw);
    case BINOMIAL:
      return portable_log(1 + portable_exp(-fabs(raw))) + (greater(raw, 0.0) - y * raw);
    default: return -raw;
  }
}

__device__ int exponent_of(float32 value) { return __float_as_int(value) >> 23 & 255; }

extern "C" __global__ void differentiate(Fit fit) {
  const Wave wave = *fit.desk.wave;
  if (!wave.is_at(UNPLANTED, blockIdx.y)) return;
  __shared__ int32 tallies[2 * N_EXPONENTS];
  for (int i = threadIdx.x; i < 2 * N_EXPONENTS; i += THREADS) tallies[i] = 0;
  __syncthreads();
  const Rules& rules = fit.rules;
  const int64 output = wave.first_output + blockIdx.y, first = output * rules.n_rows;
  const float64 largest = power_of_two(100);
  FOR_EACH_IN_GRID(row, rules.n_rows) {
    float64 y = fit.data.targets[row], raw = fit.state.raw[first + row];
    if (rules.loss == MULTINOMIAL) y = y == output, raw -= fit.state.normalizers[row];
    const float64 weight =
        (rules.is_weighted ? fit.data.weights[row] : 1) * !fit.data.is_held_out[row];
    const Slope slope = slope_of(rules, y, raw);
    const Derivatives out = {float32(within(weight * within(slope.gradient, largest), largest)),
                             float32(within(weight * within(slope.hessian, largest), largest))};
    fit.state.derivatives[first + row] = out;
    atomicAdd(tallies + exponent_of(out.gradient), 1);
    atomicAdd(tallies + N_EXPONENTS + exponent_of(out.hessian), 1);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < 2 * N_EXPONENTS; i += THREADS) {
    if (tallies[i]) atomicAdd(fit.desk.tallies + blockIdx.y * 2 * N_EXPONENTS + i, tallies[i]);
  }
}

extern "C" __global__ void normalize(Fit fit) {
  if (!fit.desk.wave->ends_round(fit.rules)) return;
  const int64 step = fit.rules.n_rows, end = fit.rules.n_outputs * step;
  FOR_EACH_IN_GRID(row, step) {
    float64 peak = -infinity(), sum = 0;
    for (int64 at = row; at < end; at += step) peak = greater(peak, fit.state.raw[at]);
    for (int64 at = row; at < end; at += step) sum += portable_exp(fit.state.raw[at] - peak);
    fit.state.normalizers[row] = peak + portable_log(sum);
  }
}

__device__ float64 weighted_loss(const Fit& fit, int64 row) {
  const Rules& rules = fit.rules;
  const float64 y = fit.data.targets[row];
  float64 raw = fit.state.raw[rules.loss == MULTINOMIAL ? int64(y) * rules.n_rows + row : row];
  if (rules.loss == MULTINOMIAL) raw -= fit.state.normalizers[row];
  return within(loss_of(rules, y, raw), 1e250) * (rules.is_weighted ? fit.data.weights[row] : 1);
}

extern "C" __global__ void find_peak_losses(Fit fit) {
  if (!fit.desk.wave->ends_round(fit.rules)) return;
  LossSum* sums = fit.desk.wave->losses;
  __shared__ int32 of_block[2];
  if (threadIdx.x < 2) of_block[threadIdx.x] = LEAST_PEAK;
  __syncthreads();
  int peak = 0, held_peak = 0;
  FOR_EACH_IN_GRID(row, fit.rules.n_rows) {
    const int exponent = __double_as_longlong(fabs(weighted_loss(fit, row))) >> 52;
    peak = greater(peak, exponent * !fit.data.is_held_out[row]);
    held_peak = greater(held_peak, exponent * fit.data.is_held_out[row]);
  }
  atomicMax(of_block, peak), atomicMax(of_block + 1, held_peak);
  __syncthreads();
  if (threadIdx.x < 2) atomicMax(&sums[threadIdx.x].peak, uint64(of_block[threadIdx.x]));
}

extern "C" __global__ void sum_losses(Fit fit) {
  if (!fit.desk.wave->ends_round(fit.rules)) return;
  LossSum* sums = fit.desk.wave->losses;
  const float64 scale = power_of_two(UNIT_PEAK - int(sums[0].peak));
  const float64 held_scale = power_of_two(UNIT_PEAK - int(sums[1].peak));
  int64 limbs[4] = {};
  FOR_EACH_IN_GRID(row, fit.rules.n_rows) {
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
    uint64& total = i % 2 ? sums[i / 2].fraction : sums[i / 2].whole;
    if (limb && threadIdx.x % WARP == 0) atomicAdd(&total, limb);
  }
}

// A warp takes a run of rows, counts those that are drawn, reserves their places, and lists them.
extern "C" __global__ void draw_rows(Fit fit) {
  const Wave wave = *fit.desk.wave;
  if (!wave.is_at(UNPLANTED) || wave.first_output) return;
  constexpr int TURNS = 16;
  const int64 key = mix(fit.rules.row_key, wave.round / fit.rules.rounds_a_draw);
  const int64 n_rows = fit.rules.n_rows;
  const int lane = threadIdx.x % WARP;
  FOR_EACH_IN_GRID(thread, (n_rows + TURNS * WARP - 1) / (TURNS * WARP) * WARP) {
    const int64 first = (thread - lane) * TURNS + lane;
    uint32 votes[TURNS];
    int count = 0;
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
      const int64 row = first + turn * WARP;
      votes[turn] = __ballot_sync(WHOLE_WARP, row < n_rows && !fit.data.is_held_out[row] &&
                                                  uniform(key, row) < fit.rules.row_share);
      count += __popc(votes[turn]);
    }
    int place = __shfl_sync(WHOLE_WARP, lane ? 0 : atomicAdd(fit.desk.n_drawn, count), 0);
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
      if (votes[turn] >> lane & 1) {
        fit.desk.drawn[place + __popc(votes[turn] & ((1u << lane) - 1))] = first + turn * WARP;
      }
      place += __popc(votes[turn]);
    }
  }
}
