// Speculative best-first growth, which ../cpu/growth.py explains. Each block takes one tree.

#include "boosting/cuda/growth.cuh"

// Chooses a scale of quantization, as in ../cpu/quantization.py.
__device__ float64 choose_scale(const int32* counts, int64 max_outliers, int64 sum_bits) {
  float64 total = 0;
  int n_seen = 0, largest_ordinary = 0;
#pragma unroll 5
  for (int exponent = N_EXPONENTS - 1; exponent; exponent--) {
    total += counts[exponent] * power_of_two(exponent - 126);
    n_seen += counts[exponent];
    if (n_seen > max_outliers) largest_ordinary = greater(largest_ordinary, exponent);
  }
  const int64 total_bits = (__double_as_longlong(total) >> 52) - 1022;
  return power_of_two(
      lesser<int64>(lesser(QUANTIZED_BITS - (largest_ordinary - 126), 96), sum_bits - total_bits));
}

// Starts a tree: chooses its scales, clears the counts of exponents, and makes its root pending.
extern "C" __global__ void init_root(Fit fit) {
  const Schedule schedule = *fit.workspace.schedule;
  if (!is_at(schedule, NOT_STARTED, blockIdx.x)) return;
  __shared__ int32 counts[2 * N_EXPONENTS];
  const TrainParams& params = fit.params;
  for (int i = threadIdx.x; i < 2 * N_EXPONENTS; i += THREADS) {
    int32& count = fit.workspace.exponent_counts[blockIdx.x * 2 * N_EXPONENTS + i];
    counts[i] = count, count = 0;
  }
  __syncthreads();
  if (threadIdx.x >= WARP) return;
  // Lane 0 chooses the gradients' scale while lane 1 chooses the hessians'.
  const int lane = threadIdx.x % 2;
  const float64 gradient_scale = choose_scale(counts + lane * N_EXPONENTS, params.max_outliers,
                                              lane ? 62 - params.count_bits : GRADIENT_SUM_BITS);
  const float64 hessian_scale = __shfl_sync(WHOLE_WARP, gradient_scale, 1);
  if (threadIdx.x) return;

  GrowthState growth = {};
  growth.gradient_scale = gradient_scale, growth.hessian_scale = hessian_scale;
  growth.l1 = params.l1 * gradient_scale, growth.l2 = lesser(params.l2 * hessian_scale, 1e100);
  growth.cat_l2 = lesser(params.cat_l2 * hessian_scale, 1e100);
  growth.max_step = lesser(params.max_step * gradient_scale / hessian_scale, 1e100);
  growth.min_gain = params.min_gain * gradient_scale * gradient_scale / hessian_scale;
  growth.group_penalty = schedule.group_penalty * gradient_scale * gradient_scale / hessian_scale;
  growth.min_hessian = clamp(ceil(params.min_hessian * hessian_scale), 1, power_of_two(62));
  growth.n_nodes = growth.n_final = growth.n_slots = 1;
  GrowingNode root = {};
  const int64 output = schedule.first_output + blockIdx.x;
  root.key = mix(params.column_key, schedule.round * params.n_trees + output);
  root.lower = -infinity(), root.upper = root.priority = infinity();
  root.hessian_count = fit.n_sampled(), root.parent = -1, root.is_built = root.is_splittable = true;
  *fit.tree_of(blockIdx.x).growth = growth, *fit.tree_of(blockIdx.x).nodes = root;
}

// How far a priority lies below the best, on a logarithmic scale of N_BUCKETS steps.
__device__ int priority_bucket(float64 priority, float64 best) {
  const int64 distance = __double_as_longlong(best) - __double_as_longlong(priority);
  return lesser<int64>(greater<int64>(distance >> BUCKET_SHIFT, 0), N_BUCKETS - 1);
}

// Appends to `picks` the leaves that seem to be among the next `lookahead` splits.
__device__ void speculate(const Fit& fit, const GrowingTree& tree, int lookahead, int max_picks,
                          int32* picks, int32* n_picks) {
  __shared__ int32 buckets[N_BUCKETS];
  const int n_known = tree.growth->first_pending;
  const float64 best = tree.nodes[picks[0]].priority;
  if (threadIdx.x < N_BUCKETS) buckets[threadIdx.x] = 0;
  __syncthreads();
  for (int index = threadIdx.x; index < n_known; index += PLAN_THREADS) {
    const float64 priority = tree.nodes[index].priority;
    const bool is_candidate = priority > 0 && !tree.is_internal(index);
    if (is_candidate) atomicAdd(buckets + priority_bucket(priority, best), 1);
  }
  __syncthreads();
  const auto is_picked = [&](int index) {
    const float64 priority = tree.nodes[index].priority;
    if (priority <= 0 || tree.nodes[index].left || index == picks[0]) return false;
    int n_ahead = 0;
    for (int bucket = priority_bucket(priority, best); bucket--;) n_ahead += buckets[bucket];
    return n_ahead < lookahead;
  };
  for (int index = threadIdx.x; index - int(threadIdx.x) < n_known; index += PLAN_THREADS) {
    const bool picked = index < n_known && is_picked(index);
    if (const int i = claim(fit, picked, n_picks); picked && i < max_picks) picks[i] = index;
  }
  __syncthreads();
}

// Chooses the pending nodes' splits, replays the queue, and expands the next leaves.
extern "C" __global__ void __launch_bounds__(PLAN_THREADS, 1) plan_step(Fit fit) {
  __shared__ int32 picks[MAX_PENDING / 2], n_picks;
  const GrowingTree tree = fit.tree_of(blockIdx.x);
  const int n_known = tree.growth->n_nodes, n_slots = tree.growth->n_slots;
  if (tree.growth->first_pending == n_known) return;
  choose_splits(fit, tree);
  __syncthreads();
  if (threadIdx.x == 0) picks[0] = replay(fit, tree), n_picks = 1;
  __syncthreads();
  if (picks[0] < 0) {
    const Schedule& schedule = *fit.workspace.schedule;
    return finish_tree(fit.params, tree, schedule.learning_rate,
                       fit.finished(schedule, blockIdx.x));
  }

  const int n_remaining = fit.params.max_leaves - 1 - tree.growth->n_final / 2;
  const int lookahead = n_remaining * fit.capacity.speculation;
  // Even if all speculation is wasted, the remaining splits must have space for their nodes.
  const int64 n_spare_nodes = fit.capacity.max_nodes - 2 * (n_remaining - 1) - n_known;
  const int max_picks = lesser(fit.capacity.max_pending, n_spare_nodes) / 2;
  if (lookahead >= 2) speculate(fit, tree, lookahead, max_picks, picks, &n_picks);
  const int n_expanded = lesser(n_picks, max_picks);
  if (const int i = threadIdx.x; i < n_expanded) {
    const bool is_kept = keeps_histograms(fit.capacity, n_slots, 2 * n_expanded);
    expand(fit, tree, picks[i], n_known + 2 * i, n_remaining > 1, is_kept);
  }
  if (threadIdx.x == 0) tree.growth->n_nodes = n_known + 2 * n_expanded;
}
