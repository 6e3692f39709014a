// The twin of cpu/growth.py, which explains the steps. A block takes a tree.

#include "boosting/cuda/layout.cuh"
#include "boosting/cuda/scoring.cuh"

constexpr int PLAN_THREADS = 512, N_RANKS = 256, RANK_SHIFT = 48, GRADIENT_SUM_BITS = 60;

__device__ float64 choose_scale(const int32* tally, int64 most_wide_rows, int64 sum_bits) {
  float64 total = 0;
  int n_wide = 0, ordinary = 0;
#pragma unroll 5
  for (int exponent = N_EXPONENTS - 1; exponent; exponent--) {
    total += tally[exponent] * power_of_two(exponent - 126);
    n_wide += tally[exponent];
    if (n_wide > most_wide_rows) ordinary = greater(ordinary, exponent);
  }
  const int64 total_bits = (__double_as_longlong(total) >> 52) - 1022;
  return power_of_two(
      lesser<int64>(lesser(NARROW_BITS - (ordinary - 126), 96), sum_bits - total_bits));
}

extern "C" __global__ void plant(Fit fit) {
  const Wave wave = *fit.desk.wave;
  if (!wave.is_at(UNPLANTED, blockIdx.x)) return;
  __shared__ int32 tallies[2 * N_EXPONENTS];
  const Rules& rules = fit.rules;
  for (int i = threadIdx.x; i < 2 * N_EXPONENTS; i += THREADS) {
    int32& tally = fit.desk.tallies[blockIdx.x * 2 * N_EXPONENTS + i];
    tallies[i] = tally, tally = 0;
  }
  __syncthreads();
  if (threadIdx.x >= WARP) return;
  const int side = threadIdx.x % 2;
  const float64 gradient_scale = choose_scale(tallies + side * N_EXPONENTS, rules.most_wide_rows,
                                              side ? 62 - rules.count_bits : GRADIENT_SUM_BITS);
  const float64 hessian_scale = __shfl_sync(WHOLE_WARP, gradient_scale, 1);
  if (threadIdx.x) return;

  Growth growth = {};
  growth.gradient_scale = gradient_scale, growth.hessian_scale = hessian_scale;
  growth.l1 = rules.l1 * gradient_scale, growth.l2 = lesser(rules.l2 * hessian_scale, 1e100);
  growth.max_step = lesser(rules.max_step * gradient_scale / hessian_scale, 1e100);
  growth.least_gain = rules.least_gain * gradient_scale * gradient_scale / hessian_scale;
  growth.least_hessian = clamp(ceil(rules.least_hessian * hessian_scale), 1, power_of_two(62));
  growth.n_nodes = growth.n_ordered = growth.n_slots = 1;
  Node root = {};
  root.sums.mass = fit.n_drawn(), root.lower = -infinity(), root.upper = root.priority = infinity();
  root.key = mix(rules.column_key, wave.round * rules.n_outputs + wave.first_output + blockIdx.x);
  root.parent = -1, root.is_built = root.is_searched = true;
  *fit.tree(blockIdx.x).growth = growth, *fit.tree(blockIdx.x).nodes = root;
}

__device__ void adopt(const Rules& rules, const Tree& tree, int index, const Split* best) {
  Node& node = tree.nodes[index];
  const float64 above = node.priority;
  tree.splits[index].gain = node.priority = 0;
  if (!node.is_searched) return;
  const Terms terms(rules, *tree.growth, node, node.sums);
  if (index == 0) node.value = terms.value(rules, node.sums);
  const float64 score = terms.own_score(rules, node.value);
  Split split = *best;
  split.gain -= score;
  if (split.gain > greater(tree.growth->least_gain, fabs(score) * power_of_two(-48))) {
    tree.splits[index] = split, node.priority = lesser(above, split.gain);
  }
}

__device__ void adopt_best_splits(const Fit& fit, const Tree& tree) {
  __shared__ int32 columns[MOST_FRESH];
  const int first = tree.growth->first_fresh, n_fresh = tree.growth->n_nodes - first;
  for (int fresh = threadIdx.x / WARP; fresh < n_fresh; fresh += PLAN_THREADS / WARP) {
    const Split* candidates = fit.state.candidates + fit.by_column(blockIdx.x, fresh);
    Entry best = {-infinity(), 0};
#pragma unroll 8
    for (int column = threadIdx.x % WARP; column < fit.rules.n_columns; column += WARP) {
      if (const float64 gain = candidates[column].gain; gain > best.score) best = {gain, column};
    }
    best = warp_best(best);
    if (threadIdx.x % WARP == 0) columns[fresh] = best.place;
  }
  __syncthreads();
  if (const int fresh = threadIdx.x; fresh < n_fresh) {
    const Split* candidates = fit.state.candidates + fit.by_column(blockIdx.x, fresh);
    adopt(fit.rules, tree, first + fresh, candidates + columns[fresh]);
  }
}

// A binary heap.
struct Queue {
  Queued* entries;
  int size;

  __device__ static bool precedes(const Queued& one, const Queued& other) {
    return Entry{one.gain, one.order}.beats({other.gain, other.order});
  }

  __device__ void push(Queued entry) {
    if (entry.gain <= 0) return;
    int at = size++;
    for (; at && precedes(entry, entries[(at - 1) / 2]); at = (at - 1) / 2) {
      entries[at] = entries[(at - 1) / 2];
    }
    entries[at] = entry;
  }

  __device__ void pop() {
    const Queued last = entries[--size];
    int at = 0;
    for (int child; (child = 2 * at + 1) < size; at = child) {
      child += child + 1 < size && !precedes(entries[child], entries[child + 1]);
      if (precedes(last, entries[child])) break;
      entries[at] = entries[child];
    }
    entries[at] = last;
  }
};

// Returns the leaf whose turn is next, or -1 if the tree is done.
__device__ int replay(const Fit& fit, const Tree& tree) {
  Growth& growth = *tree.growth;
  Queue queue = {fit.state.queue + blockIdx.x * fit.rules.most_leaves, growth.n_queued};
  if (growth.first_fresh == 0) queue.push({tree.splits[0].gain, 0, 0});
  int next = -1, order = growth.n_ordered;
  for (; queue.size && order < 2 * fit.rules.most_leaves - 1; order += 2) {
    const int left = tree.nodes[queue.entries[0].node].left;
    if (!left) {
      next = queue.entries[0].node;
      break;
    }
    const float64 left_gain = tree.splits[left].gain, right_gain = tree.splits[left + 1].gain;
    tree.nodes[left].order = order, tree.nodes[left + 1].order = order + 1;
    queue.pop();
    queue.push({left_gain, order, left});
    queue.push({right_gain, order + 1, left + 1});
  }
  growth.n_queued = queue.size, growth.n_ordered = order;
  growth.first_fresh = growth.n_nodes;
  return next;
}

__device__ int rank_of(float64 priority, float64 best) {
  const int64 distance = __double_as_longlong(best) - __double_as_longlong(priority);
  return lesser<int64>(greater<int64>(distance >> RANK_SHIFT, 0), N_RANKS - 1);
}

// Adds to the picks, after the first, those leaves whose turn seems near.
__device__ void foresee(const Tree& tree, int reach, int most_picks, int32* picks, int32* n_picks) {
  __shared__ int32 ranks[N_RANKS];
  const int n_known = tree.growth->first_fresh;
  const float64 best = tree.nodes[picks[0]].priority;
  if (threadIdx.x < N_RANKS) ranks[threadIdx.x] = 0;
  __syncthreads();
  for (int index = threadIdx.x; index < n_known; index += PLAN_THREADS) {
    const float64 priority = tree.nodes[index].priority;
    if (priority > 0 && !tree.is_fork(index)) atomicAdd(ranks + rank_of(priority, best), 1);
  }
  __syncthreads();
  for (int index = threadIdx.x; index < n_known; index += PLAN_THREADS) {
    const float64 priority = tree.nodes[index].priority;
    if (priority <= 0 || tree.nodes[index].left || index == picks[0]) continue;
    int n_ahead = 0;
    for (int rank = rank_of(priority, best); rank--;) n_ahead += ranks[rank];
    if (n_ahead >= reach) continue;
    if (const int place = atomicAdd(n_picks, 1); place < most_picks) picks[place] = index;
  }
  __syncthreads();
}

__device__ void expand(const Fit& fit, const Tree& tree, int index, int first, bool may_go_on) {
  const Rules& rules = fit.rules;
  const Node parent = tree.nodes[index];
  const Split& split = tree.splits[index];
  const Terms terms(rules, *tree.growth, parent, parent.sums);
  const bool is_new_column = rules.limits_columns && !tree.is_on_path(index, split.column);
  Node children[2];
#pragma unroll
  for (int side = 0; side < 2; side++) {
    Node& child = children[side] = parent;
    child.sums = side ? parent.sums - split.left : split.left;
    child.start += side * rules.count(split.left);
    child.value = terms.value(rules, child.sums);
    child.key = mix(parent.key, -1 - side), child.depth++, child.cursor = 0;
    child.parent = index, child.left = 0, child.order = NOT_IN_TREE;
    child.n_path_columns += is_new_column;
    child.is_searched = may_go_on && rules.count(child.sums) >= 2 * rules.least_leaf_rows &&
                        child.depth < rules.most_depth;
  }
  bound_siblings(children[0], children[1], fit.data.directions[split.column]);

  const int larger = rules.count(children[1].sums) >= rules.count(children[0].sums);
  const bool inherits = parent.slot < fit.room.n_kept_slots &&
                        (larger ? children[1].is_searched : children[0].is_searched);
#pragma unroll
  for (int side = 0; side < 2; side++) {
    Node& child = children[side];
    child.is_built = inherits ? side != larger : child.is_searched;
    if (child.is_built) child.slot = atomicAdd(&tree.growth->n_slots, 1);
    if (child.is_built && child.slot >= fit.room.n_kept_slots) {
      child.slot = fit.room.n_kept_slots + first + side - tree.growth->first_fresh;
    }
    tree.nodes[first + side] = child;
  }
  tree.nodes[index].left = first;
}

__device__ void harvest(const Rules& rules, const Tree& tree, Finished* out) {
  const float64 gradient_scale = tree.growth->gradient_scale;
  const float64 unit = tree.growth->hessian_scale / gradient_scale;
  for (int index = threadIdx.x; index < tree.growth->n_nodes; index += PLAN_THREADS) {
    const Node& node = tree.nodes[index];
    if (node.order == NOT_IN_TREE) continue;
    Finished finished = {};
    finished.n_rows = rules.count(node.sums);
    finished.value = node.value * unit * rules.learning_rate;
    if (tree.is_fork(index)) {
      const Split split = tree.splits[index];
      finished.left = tree.nodes[node.left].order;
      finished.column = split.column, finished.bin = split.bin;
      finished.gain = split.gain * unit / gradient_scale, finished.left_codes = split.left_codes;
    }
    out[node.order] = finished;
  }
}

extern "C" __global__ void __launch_bounds__(PLAN_THREADS) plan_step(Fit fit) {
  __shared__ int32 picks[MOST_FRESH / 2], n_picks;
  const Tree tree = fit.tree(blockIdx.x);
  const int n_known = tree.growth->n_nodes;
  if (tree.growth->first_fresh == n_known) return;
  adopt_best_splits(fit, tree);
  __syncthreads();
  if (threadIdx.x == 0) picks[0] = replay(fit, tree), n_picks = 1;
  __syncthreads();
  if (picks[0] < 0) return harvest(fit.rules, tree, fit.finished(*fit.desk.wave, blockIdx.x));

  const int n_wanted = fit.rules.most_leaves - 1 - tree.growth->n_ordered / 2;
  const int reach = n_wanted * fit.room.foresight;
  const int most_picks =
      lesser(fit.room.n_fresh, fit.room.n_nodes - 2 * (n_wanted - 1) - n_known) / 2;
  if (reach >= 2) foresee(tree, reach, most_picks, picks, &n_picks);
  const int n_expanded = lesser(n_picks, most_picks);
  if (threadIdx.x < n_expanded) {
    expand(fit, tree, picks[threadIdx.x], n_known + 2 * threadIdx.x, n_wanted > 1);
  }
  if (threadIdx.x == 0) tree.growth->n_nodes = n_known + 2 * n_expanded;
}
