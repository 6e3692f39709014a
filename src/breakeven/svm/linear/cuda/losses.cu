// Each row's loss, as in cpu/losses.py, and the rows whose part in the Hessian has changed.

#include "svm/linear/cuda/rows.cuh"

// One live problem's part in a pass. All three are floats, so that they are uploaded together.
struct Step {
  float64 problem, length, width;
};

// Returns how far a score is from those at which its row has no loss. `is_outside` includes the
// ends of that interval.
__device__ inline float64 residual_of(const RowState& state, int64 row, float64 signed_weight,
                                      float64 score, bool& is_outside) {
  const bool has_low = state.is_regression || signed_weight > 0;
  const bool has_high = state.is_regression || !has_low;
  const float64 low = state.is_regression ? state.y[row] - state.epsilon : 1;
  const float64 high = state.is_regression ? state.y[row] + state.epsilon : -1;
  const bool is_below = has_low && score <= low, is_above = has_high && score >= high;
  is_outside = is_below || is_above;
  return is_below ? score - low : is_above ? score - high : 0;
}

// Writes each block's `RowSums`, which the launcher adds up.
extern "C" __global__ void evaluate_rows(RowState state, int64 row_pass, const Step* steps,
                                         float64* sums) {
  const Step step = steps[blockIdx.y];
  float64 own[N_ROW_SUMS] = {};
  const int64 stride = int64(gridDim.x) * BLOCK_THREADS;
  for (int64 row = blockIdx.x * BLOCK_THREADS + threadIdx.x; row < state.n_rows; row += stride) {
    const int64 index = int64(step.problem) * state.n_rows + row;
    const float64 signed_weight = state.signed_weights[index], weight = fabs(signed_weight);
    const float64 change = state.changes[index], score = state.scores[index] + step.length * change;
    bool is_active;
    const float64 residual = residual_of(state, row, signed_weight, score, is_active);
    const float64 multiplier = state.multipliers[index], shift = step.width * multiplier;
    const float64 excess = residual_of(state, row, signed_weight, score + shift, is_active);
    const float64 min_width = state.is_squared ? 0.5 : 0;
    float64 derivative = excess / (step.width + min_width);
    if (!state.is_squared) {
      is_active = is_active && fabs(derivative) < 1;
      derivative = lesser(greater(derivative, -1.0), 1.0);
    }
    const float64 loss = state.is_squared ? residual * residual : fabs(residual);
    const float64 move = derivative - multiplier, proximal = step.width / 2 * move * move;
    const float64 smoothed = derivative * (excess - shift - min_width / 2 * derivative) - proximal;
    if (row_pass == UPDATE_MULTIPLIERS) state.multipliers[index] = derivative;
    own[0] += weight * derivative * change;
    own[1] += weight * is_active * change * change;
    own[2] += weight * loss;
    own[3] += weight * smoothed;
    own[4] += weight * proximal;
    if (row_pass == STEP) {
      state.scores[index] = score;
      state.derivatives[index] = weight * derivative;
      state.is_active[index] = is_active && weight > 0;
    }
  }

  __shared__ float64 by_warp[N_ROW_SUMS][BLOCK_THREADS / WARP];
#pragma unroll
  for (int i = 0; i < N_ROW_SUMS; i++) {
    const float64 sum = warp_sum(own[i]);
    if (threadIdx.x % WARP == 0) by_warp[i][threadIdx.x / WARP] = sum;
  }
  __syncthreads();
  if (threadIdx.x < N_ROW_SUMS) {
    float64 sum = 0;
    for (int warp = 0; warp < BLOCK_THREADS / WARP; warp++) sum += by_warp[threadIdx.x][warp];
    sums[(int64(blockIdx.y) * gridDim.x + blockIdx.x) * N_ROW_SUMS + threadIdx.x] = sum;
  }
}

// Lists, in any order, those of a range's rows whose active weight is not the known one. Each live
// problem has two counts: of those rows, and of the active ones.
extern "C" __global__ void list_changes(RowState state, const int64* live,
                                        const float64* known_weights, int64 first_row, int64 n_rows,
                                        int32* rows, int32* counts) {
  const int lane = threadIdx.x % WARP;
  const int64 first = live[blockIdx.y] * state.n_rows + first_row;
  const int64 stride = int64(gridDim.x) * BLOCK_THREADS;
  rows += blockIdx.y * n_rows, counts += 2 * blockIdx.y;
  int n_active = 0;
  for (int64 row = blockIdx.x * BLOCK_THREADS + threadIdx.x; row - lane < n_rows; row += stride) {
    const float64 weight = row < n_rows ? active_weight(state, first + row) : 0;
    const bool has_changed = row < n_rows && weight != known_weights[first + row];
    const uint32 votes = __ballot_sync(WHOLE_WARP, has_changed);
    const int start = lane == 0 && votes ? atomicAdd(counts, __popc(votes)) : 0;
    const int position = __shfl_sync(WHOLE_WARP, start, 0) + __popc(votes & ((1u << lane) - 1));
    if (has_changed) rows[position] = row;
    n_active += weight != 0;
  }
  n_active = warp_sum(n_active);
  if (lane == 0) atomicAdd(counts + 1, n_active);
}
