// The second stage of a round: SMO within the working set. smo.py states the method.
//
// `gather_set_kernel` first builds each working set's kernel matrix, which spreads the scattered
// reads of the cache over the whole GPU. Then in `solve_subproblem` a block takes one problem, and
// each thread keeps one bucket's variables in registers. SET_WARPS is that block's size in warps.

#include "svm/cuda/kernel_functions.cuh"
#include "svm/structs.py"

constexpr int MIN_KEY = -0x7fffffff - 1;

// A block computes one square tile on or above the diagonal, and writes its mirror image too.
// `set_kernels` is indexed by [problem, position, position].
extern "C" __global__ void gather_set_kernel(const SmoBatch batch, const DotProducts dots,
                                             REAL* set_kernels, const int32* active) {
  __shared__ REAL tile[WARP][WARP + 1];
  const int index = active[blockIdx.x];
  const BinaryProblem& problem = batch.problems[index];
  if (problem.status != RUNNING) return;
  int top = blockIdx.y * WARP, left = 0;  // Tiles are numbered column by column.
  for (; top > left; left += WARP) top -= left + WARP;

  const int64 set_start = index * batch.set_size;
  const int x = threadIdx.x % WARP, first_y = threadIdx.x / WARP * GATHERED_ROWS_PER_WARP;
  const int column = greater(batch.set_rows[set_start + left + x], 0);
  REAL gathered[GATHERED_ROWS_PER_WARP];
#pragma unroll
  for (int i = 0; i < GATHERED_ROWS_PER_WARP; i++) {
    const int slot = batch.set_slots[set_start + top + first_y + i];
    gathered[i] = slot == EMPTY ? 0 : dots.values[slot * dots.stride + column];
  }
  with_kernel_function(problem, [&](auto kernel) {
#pragma unroll
    for (int i = 0; i < GATHERED_ROWS_PER_WARP; i++) {
      const REAL sq_norm = dots.sq_norms[greater(batch.set_rows[set_start + top + first_y + i], 0)];
      tile[first_y + i][x] = kernel(gathered[i], sq_norm, dots.sq_norms[column]);
    }
  });
  __syncthreads();
  REAL* matrix = set_kernels + set_start * batch.set_size;
  for (int y = first_y; y < first_y + GATHERED_ROWS_PER_WARP; y++) {
    matrix[(top + y) * batch.set_size + left + x] = tile[y][x];
    if (top != left) matrix[(left + y) * batch.set_size + top + x] = tile[x][y];
  }
}

// One bucket's part of a row of the kernel matrix, aligned for a vector load.
struct __align__(BUCKET_SIZE * sizeof(REAL)) BucketValues {
  REAL at[BUCKET_SIZE];
};

// A warp's best variable for one end of a step.
struct Candidate {
  int key;
  REAL gradient;
  REAL curvature;  // For `up` this is only its own term, K[up, up]. For `low` it is the pair's.
  float64 slack;   // the distance to its bound
};

// Returns an integer that sorts as `value` does, but for its low bits, which hold `position`.
// One integer maximum then gives both the best value and where it is.
__device__ int argmax_key(float32 value, int position) {
  const int bits = __float_as_int(value);
  return (bits ^ (uint32(bits >> 31) >> 1)) & ~POSITION_MASK | position;
}

__device__ float32 value_of_key(int key) {
  key &= ~POSITION_MASK;
  return __int_as_float(key ^ (uint32(key >> 31) >> 1));
}

__device__ int warp_max(int key) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(WHOLE_WARP, key);
#else
  for (int distance = WARP / 2; distance > 0; distance /= 2) {
    key = greater(key, __shfl_xor_sync(WHOLE_WARP, key, distance));
  }
  return key;
#endif
}

// Waits until every warp has written its candidate, and returns the best.
__device__ Candidate block_best(const Candidate* candidates) {
  __syncthreads();
  int best = 0, key = candidates[0].key;
#pragma unroll
  for (int warp = 1; warp < SET_WARPS; warp++) {
    if (candidates[warp].key > key) best = warp, key = candidates[warp].key;
  }
  return candidates[best];
}

__device__ REAL pair_curvature(REAL k_ii, REAL k_jj, REAL k_ij) {
  const REAL curvature = (k_ii - k_ij) + (k_jj - k_ij);
  return curvature > 0 ? curvature : MIN_CURVATURE;
}

// One thread's variables. Loops compare positions instead of indexing by them, since an array that
// is indexed at run time cannot stay in registers.
struct Bucket {
  // (gradient - bias) / gap. Near the optimum, float32 could not tell raw gradients apart.
  REAL gradient[BUCKET_SIZE];
  REAL diagonal[BUCKET_SIZE];
  float64 alpha[BUCKET_SIZE], lower[BUCKET_SIZE], upper[BUCKET_SIZE];
  bool can_rise[BUCKET_SIZE], can_fall[BUCKET_SIZE];

  __device__ static int position(int i) { return threadIdx.x * BUCKET_SIZE + i; }

  __device__ void set_alpha(int i, float64 value) {
    alpha[i] = value, can_rise[i] = value < upper[i], can_fall[i] = value > lower[i];
  }

  // Writes the warp's variable with the highest gradient in I_up to `out`. Returns the key of its
  // lowest gradient in I_low, negated. Only buckets whose constraint has its turn take part.
  __device__ int propose_up(bool has_turn, Candidate& out) const {
    int up_key = MIN_KEY | position(0), low_key = MIN_KEY;
#pragma unroll
    for (int i = 0; i < BUCKET_SIZE; i++) {
      if (has_turn & can_rise[i]) up_key = greater(up_key, argmax_key(gradient[i], position(i)));
      if (has_turn & can_fall[i]) low_key = greater(low_key, argmax_key(-gradient[i], position(i)));
    }
    const int key = warp_max(up_key);
#pragma unroll
    for (int i = 0; i < BUCKET_SIZE; i++) {
      if ((key & POSITION_MASK) == position(i))
        out = {key, gradient[i], diagonal[i], upper[i] - alpha[i]};
    }
    return warp_max(low_key);
  }

  // Second-order selection: writes the warp's partner whose unclipped step would gain most.
  __device__ void propose_low(bool has_turn, const Candidate& up, BucketValues up_row,
                              Candidate& out) const {
    int best_key = MIN_KEY | position(0);
    REAL curvatures[BUCKET_SIZE];
#pragma unroll
    for (int i = 0; i < BUCKET_SIZE; i++) {
      const float32 violation = up.gradient - gradient[i];
      curvatures[i] = pair_curvature(up.curvature, diagonal[i], up_row.at[i]);
      const int key = argmax_key(__fdividef(violation * violation, curvatures[i]), position(i));
      if (has_turn & can_fall[i] & (violation > 0)) best_key = greater(best_key, key);
    }
    const int key = warp_max(best_key);
#pragma unroll
    for (int i = 0; i < BUCKET_SIZE; i++) {
      if ((key & POSITION_MASK) == position(i))
        out = {key, gradient[i], curvatures[i], alpha[i] - lower[i]};
    }
  }

  // A variable that reaches its bound lands on it exactly.
  __device__ void move_pair(const Candidate& up, const Candidate& low, float64 step) {
#pragma unroll
    for (int i = 0; i < BUCKET_SIZE; i++) {
      if ((up.key & POSITION_MASK) == position(i)) {
        set_alpha(i, step == up.slack ? upper[i] : lesser(alpha[i] + step, upper[i]));
      } else if ((low.key & POSITION_MASK) == position(i)) {
        set_alpha(i, step == low.slack ? lower[i] : greater(alpha[i] - step, lower[i]));
      }
    }
  }
};

// Takes SMO steps, and returns their number. Two constraints take turns, until neither has a step
// left to take.
__device__ int take_steps(const BinaryProblem& problem, const BucketValues* rows, Bucket& bucket) {
  __shared__ Candidate ups[SET_WARPS], lows[SET_WARPS];
  __shared__ int low_keys[SET_WARPS];
  constexpr int N_BUCKETS = SET_WARPS * WARP;
  constexpr int ROUND_STEPS = MAX_STEPS_PER_POSITION * BUCKET_SIZE * N_BUCKETS;
  const int warp = threadIdx.x / WARP, n_constraints = problem.n_constraints;
  const float64 gap = problem.gap, inverse_gap = 1 / gap;
  const float32 target_gap = greater(SUBPROBLEM_GAP_FRACTION, problem.tolerance / 2 * inverse_gap);
  const int max_steps = lesser<int64>(ROUND_STEPS, problem.max_steps - problem.n_steps);
  int n_steps = 0;
  for (int n_idle = 0, turn = 0; n_steps < max_steps && n_idle < n_constraints; turn++) {
    const bool has_turn = ((threadIdx.x ^ turn) & (n_constraints - 1)) == 0;
    low_keys[warp] = bucket.propose_up(has_turn, ups[warp]);
    const Candidate up = block_best(ups);
    const BucketValues up_row = rows[(up.key & POSITION_MASK) * N_BUCKETS + threadIdx.x];
    int low_key = low_keys[0];
#pragma unroll
    for (int other = 1; other < SET_WARPS; other++) low_key = greater(low_key, low_keys[other]);
    // If I_up or I_low is empty, its key is MIN_KEY, whose value is NaN.
    if (!(value_of_key(up.key) + value_of_key(low_key) >= target_gap)) {
      n_idle++;
      __syncthreads();
      continue;
    }
    bucket.propose_low(has_turn, up, up_row, lows[warp]);
    const Candidate low = block_best(lows);
    const BucketValues low_row = rows[(low.key & POSITION_MASK) * N_BUCKETS + threadIdx.x];
    const float64 unclipped_step = gap * ((up.gradient - low.gradient) / low.curvature);
    const float64 step = lesser(unclipped_step, lesser(up.slack, low.slack));
    bucket.move_pair(up, low, step);
    const REAL scaled = step * inverse_gap;
#pragma unroll
    for (int i = 0; i < BUCKET_SIZE; i++) {
      bucket.gradient[i] -= scaled * (up_row.at[i] - low_row.at[i]);
    }
    n_steps++, n_idle = 0;
  }
  return greater(n_steps, 1);  // Even a round without a step must approach the limit.
}

// Lists the nonzero deltas, and returns their number. A prefix sum keeps them in the order of their
// positions, so that the gradient's sums are repeatable.
__device__ int list_changes(const SmoBatch& batch, int64 set_start, const float64* deltas) {
  __shared__ int counts[SET_WARPS];
  int count = 0, rank = 0;
#pragma unroll
  for (int i = 0; i < BUCKET_SIZE; i++) {
    const uint32 changed = __ballot_sync(WHOLE_WARP, deltas[i] != 0);
    count += __popc(changed), rank += __popc(changed & ((1u << threadIdx.x % WARP) - 1));
  }
  counts[threadIdx.x / WARP] = count;
  __syncthreads();
  int total = 0;
  for (int warp = 0; warp < SET_WARPS; warp++) {
    total += counts[warp];
    if (warp < threadIdx.x / WARP) rank += counts[warp];
  }
#pragma unroll
  for (int i = 0; i < BUCKET_SIZE; i++) {
    if (deltas[i] == 0) continue;
    batch.changed_positions[set_start + rank] = Bucket::position(i);
    batch.alpha_deltas[set_start + rank++] = deltas[i];
  }
  return total;
}

// Improves alpha within the working set, and lists the changes. While a problem is initializing, no
// steps are taken, and the initial alpha is the change.
extern "C" __global__ void __launch_bounds__(SET_WARPS * WARP) solve_subproblem(
    const SmoBatch batch, const DotProducts, const REAL* set_kernels, const int32* active) {
  const int index = active[blockIdx.x];
  BinaryProblem& problem = batch.problems[index];
  if (problem.status > RUNNING) return;
  const int64 set_start = index * batch.set_size;
  const int32* working_set = batch.working_set + set_start;
  const REAL* matrix = set_kernels + set_start * batch.set_size;
  const float64 bias = problem.biases[threadIdx.x % problem.n_constraints];
  Bucket bucket;
  float64 deltas[BUCKET_SIZE];
#pragma unroll
  for (int i = 0; i < BUCKET_SIZE; i++) {
    const int variable = working_set[Bucket::position(i)];
    const int64 at = problem.offset + variable;
    // An empty position has a bound of 0, so it cannot move.
    const float64 bound = variable == EMPTY ? 0 : problem.C * batch.weights[at];
    bucket.lower[i] = lesser(bound, 0.0), bucket.upper[i] = greater(bound, 0.0);
    bucket.set_alpha(i, deltas[i] = variable == EMPTY ? 0 : batch.alpha[at]);
    bucket.gradient[i] = variable == EMPTY ? 0 : (batch.gradient[at] - bias) / problem.gap;
    bucket.diagonal[i] = matrix[Bucket::position(i) * (batch.set_size + 1)];
  }
  int n_steps = 0;
  if (problem.status == RUNNING) {
    n_steps = take_steps(problem, reinterpret_cast<const BucketValues*>(matrix), bucket);
#pragma unroll
    for (int i = 0; i < BUCKET_SIZE; i++) {
      deltas[i] = bucket.alpha[i] - deltas[i];
      if (deltas[i] == 0) continue;
      batch.alpha[problem.offset + working_set[Bucket::position(i)]] = bucket.alpha[i];
    }
  }
  const int n_changed = list_changes(batch, set_start, deltas);
  if (threadIdx.x == 0) problem.n_changed = n_changed, problem.n_steps += n_steps;
}
