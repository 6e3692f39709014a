// Speculative best-first growth, which ../cpu/growth.py explains. Each block takes one tree.

#include "boosting/cuda/fit.cuh"
#include "boosting/cuda/gain.cuh"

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

// A leaf's `QueuedLeaf::order`, or 0 if it has no split.
__device__ float64 order_of(const TrainParams& params, const GrowingNode& node, float64 gain) {
  return params.is_depthwise && gain > 0 ? 1.0 / (node.depth + 1) : gain;
}

// Gives a node its best candidate, if that gains enough. A gain of 0 keeps it a leaf.
__device__ void choose_split(const TrainParams& params, const GrowingTree& tree, int index,
                             const SplitInfo* best) {
  GrowingNode& node = tree.nodes[index];
  const float64 parent_priority = node.priority;
  tree.splits[index].gain = node.priority = 0;
  if (!node.is_splittable) return;
  const GainTerms terms(params, *tree.growth, node, sums_of(node));
  if (index == 0) node.value = terms.leaf_value(params, sums_of(node));
  const float64 score = params.leaf_size == 1 ? terms.node_score(params) : 0;
  SplitInfo split = *best;
  split.gain -= score;
  if (split.gain > greater(tree.growth->min_gain, fabs(score) * GAIN_TOLERANCE)) {
    tree.splits[index] = split;
    node.priority = lesser(parent_priority, order_of(params, node, split.gain));
  }
}

// A warp finds each pending node's best column, and then a thread takes each node.
__device__ void choose_splits(const Fit& fit, const GrowingTree& tree) {
  __shared__ int32 columns[MAX_PENDING];
  const int first = tree.growth->first_pending, n_pending = tree.growth->n_nodes - first;
  for (int pending = threadIdx.x / WARP; pending < n_pending; pending += PLAN_THREADS / WARP) {
    const SplitInfo* candidates = fit.state.candidates + fit.first_candidate(blockIdx.x, pending);
    Scored best = {-infinity(), 0};
#pragma unroll 8
    for (int column = threadIdx.x % WARP; column < fit.params.n_columns; column += WARP) {
      if (const float64 gain = candidates[column].gain; gain > best.score) best = {gain, column};
    }
    best = warp_best(best);
    if (threadIdx.x % WARP == 0) columns[pending] = best.position;
  }
  __syncthreads();
  if (const int pending = threadIdx.x; pending < n_pending) {
    const SplitInfo* candidates = fit.state.candidates + fit.first_candidate(blockIdx.x, pending);
    choose_split(fit.params, tree, first + pending, candidates + columns[pending]);
  }
}

// The priority queue of leaves, as a binary heap.
struct Queue {
  QueuedLeaf* entries;
  int size;

  __device__ static bool precedes(const QueuedLeaf& one, const QueuedLeaf& other) {
    return Scored{one.order, one.final_index}.beats({other.order, other.final_index});
  }

  __device__ void push(QueuedLeaf entry) {
    if (entry.order <= 0) return;
    int hole = size++;
    for (; hole && precedes(entry, entries[(hole - 1) / 2]); hole = (hole - 1) / 2) {
      entries[hole] = entries[(hole - 1) / 2];
    }
    entries[hole] = entry;
  }

  __device__ void pop() {
    const QueuedLeaf last = entries[--size];
    int hole = 0;
    for (int child; (child = 2 * hole + 1) < size; hole = child) {
      child += child + 1 < size && !precedes(entries[child], entries[child + 1]);
      if (precedes(last, entries[child])) break;
      entries[hole] = entries[child];
    }
    entries[hole] = last;
  }
};

// Splits leaves in best-first order. Returns the first that is not expanded, or -1 if the tree is
// done.
__device__ int replay(const Fit& fit, const GrowingTree& tree) {
  GrowthState& growth = *tree.growth;
  Queue queue = {fit.state.queue + blockIdx.x * fit.params.max_leaves, growth.n_queued};
  const auto order_at = [&](int index) {
    return order_of(fit.params, tree.nodes[index], tree.splits[index].gain);
  };
  if (growth.first_pending == 0) queue.push({order_at(0), 0, 0});
  int next = -1, n_final = growth.n_final;
  for (; queue.size && n_final < 2 * fit.params.max_leaves - 1; n_final += 2) {
    const int left = tree.nodes[queue.entries[0].node].left;
    if (!left) {
      next = queue.entries[0].node;
      break;
    }
    const float64 left_order = order_at(left), right_order = order_at(left + 1);
    tree.nodes[left].final_index = n_final, tree.nodes[left + 1].final_index = n_final + 1;
    queue.pop();
    queue.push({left_order, n_final, left});
    queue.push({right_order, n_final + 1, left + 1});
  }
  growth.n_queued = queue.size, growth.n_final = n_final;
  growth.first_pending = growth.n_nodes;
  return next;
}

// How far a priority lies below the best, on a logarithmic scale of N_BUCKETS steps.
__device__ int priority_bucket(float64 priority, float64 best) {
  const int64 distance = __double_as_longlong(best) - __double_as_longlong(priority);
  return lesser<int64>(greater<int64>(distance >> BUCKET_SHIFT, 0), N_BUCKETS - 1);
}

// Appends to `picks` the leaves that seem to be among the next `lookahead` splits.
__device__ void speculate(const GrowingTree& tree, int lookahead, int max_picks, int32* picks,
                          int32* n_picks) {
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
  for (int index = threadIdx.x; index < n_known; index += PLAN_THREADS) {
    const float64 priority = tree.nodes[index].priority;
    if (priority <= 0 || tree.nodes[index].left || index == picks[0]) continue;
    int n_ahead = 0;
    for (int bucket = priority_bucket(priority, best); bucket--;) n_ahead += buckets[bucket];
    if (n_ahead >= lookahead) continue;
    if (const int i = atomicAdd(n_picks, 1); i < max_picks) picks[i] = index;
  }
  __syncthreads();
}

// Makes a leaf's two children, at `first` and after it.
__device__ void expand(const Fit& fit, const GrowingTree& tree, int index, int first,
                       bool may_split) {
  const TrainParams& params = fit.params;
  const GrowingNode parent = tree.nodes[index];
  const SplitInfo& split = tree.splits[index];
  const bool pays_cat_l2 = split.bin == SORTED_CATEGORIES;
  const GainTerms terms(params, *tree.growth, parent, sums_of(parent), pays_cat_l2);
  const bool is_new_column = params.limits_columns && !tree.is_on_path(index, split.column);
  GrowingNode children[2];
#pragma unroll
  for (int side = 0; side < 2; side++) {
    GrowingNode& child = children[side] = parent;
    sums_of(child) = side ? sums_of(parent) - sums_of(split) : sums_of(split);
    child.start += side * count_of(params, split);
    child.value = terms.leaf_value(params, sums_of(child));
    child.key = mix(parent.key, CHILD_KEY - side), child.depth++, child.cursor = 0;
    child.parent = index, child.left = 0, child.final_index = NOT_IN_TREE;
    child.n_path_columns += is_new_column;
    child.is_splittable = may_split && count_of(params, child) >= 2 * params.min_leaf_rows &&
                          child.depth < params.max_depth;
  }
  bound_siblings(children[0], children[1], fit.data.directions[split.column]);

  // For histogram subtraction, the larger child keeps its parent's slot.
  const int larger = count_of(params, children[1]) >= count_of(params, children[0]);
  const bool subtracts = parent.slot < fit.capacity.n_kept_slots &&
                         (larger ? children[1].is_splittable : children[0].is_splittable);
#pragma unroll
  for (int side = 0; side < 2; side++) {
    GrowingNode& child = children[side];
    child.is_built = subtracts ? side != larger : child.is_splittable;
    if (child.is_built) child.slot = atomicAdd(&tree.growth->n_slots, 1);
    if (child.is_built && child.slot >= fit.capacity.n_kept_slots) {
      child.slot = fit.capacity.n_kept_slots + first + side - tree.growth->first_pending;
    }
    tree.nodes[first + side] = child;
  }
  tree.nodes[index].left = first;
}

// Writes the finished tree, in best-first order and in the units of the raw predictions.
__device__ void finish_tree(const TrainParams& params, const GrowingTree& tree, float64 rate,
                            FinishedNode* out) {
  const float64 gradient_scale = tree.growth->gradient_scale;
  const float64 unit = tree.growth->hessian_scale / gradient_scale;
  for (int index = threadIdx.x; index < tree.growth->n_nodes; index += PLAN_THREADS) {
    const GrowingNode& node = tree.nodes[index];
    if (node.final_index == NOT_IN_TREE) continue;
    FinishedNode finished = {};
    finished.n_rows = count_of(params, node);
    finished.value = params.leaf_size == 1 ? node.value * unit * rate : node.final_index;
    if (tree.is_internal(index)) {
      const SplitInfo split = tree.splits[index];
      finished.left = tree.nodes[node.left].final_index;
      finished.column = split.column, finished.bin = split.bin;
      finished.gain = split.gain * unit / gradient_scale;
      for (int i = 0; i < BITSET_WORDS; i++) finished.left_bins[i] = split.left_bins[i];
    }
    out[node.final_index] = finished;
  }
}

// Chooses the pending nodes' splits, replays the queue, and expands the next leaves.
extern "C" __global__ void __launch_bounds__(PLAN_THREADS, 1) plan_step(Fit fit) {
  __shared__ int32 picks[MAX_PENDING / 2], n_picks;
  const GrowingTree tree = fit.tree_of(blockIdx.x);
  const int n_known = tree.growth->n_nodes;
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
  if (lookahead >= 2) speculate(tree, lookahead, max_picks, picks, &n_picks);
  const int n_expanded = lesser(n_picks, max_picks);
  if (threadIdx.x < n_expanded) {
    expand(fit, tree, picks[threadIdx.x], n_known + 2 * threadIdx.x, n_remaining > 1);
  }
  if (threadIdx.x == 0) tree.growth->n_nodes = n_known + 2 * n_expanded;
}
