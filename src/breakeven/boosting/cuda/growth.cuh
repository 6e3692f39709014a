// The steps that growth.cu and levels.cu share. Each block takes one tree.

#include "boosting/cuda/fit.cuh"
#include "boosting/cuda/gain.cuh"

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
  const int n_columns = fit.params.n_columns, step = fit.workspace.columns_per_candidate;
  for (int pending = threadIdx.x / WARP; pending < n_pending; pending += PLAN_THREADS / WARP) {
    const SplitInfo* candidates = fit.state.candidates + fit.first_candidate(blockIdx.x, pending);
    Scored best = {-infinity(), 0};
#pragma unroll 8
    for (int column = threadIdx.x % WARP * step; column < n_columns; column += WARP * step) {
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
  if (growth.n_final == 1 && !queue.size) queue.push({order_at(0), 0, 0});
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

// Gives each thread whose flag is set the next value of a shared counter. The whole block takes
// part. GPUs that share a fit must number their nodes alike, so there the threads go in order.
__device__ int claim(const Fit& fit, bool flag, int32* counter) {
  if (!fit.workspace.is_shard) return flag ? atomicAdd(counter, 1) : 0;
  __shared__ int32 of_warps[PLAN_THREADS / WARP];
  const uint32 votes = __ballot_sync(WHOLE_WARP, flag);
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  if (lane == 0) of_warps[warp] = __popc(votes);
  int position = *counter + __popc(votes & ((1u << lane) - 1));
  __syncthreads();
  for (int other = 0; other < warp; other++) position += of_warps[other];
  if (threadIdx.x == PLAN_THREADS - 1) *counter = position + flag;
  __syncthreads();
  return position;
}

// Whether the histograms of so many new nodes can last for the whole tree. It is all or none, so
// that the order of the threads decides nothing. `n_slots` is from before this step.
__device__ bool keeps_histograms(const Capacity& capacity, int n_slots, int n_new_nodes) {
  const int64 n_kept = capacity.n_kept_slots;
  return capacity.n_slots == n_kept || n_slots + n_new_nodes <= n_kept;
}

// Makes a leaf's two children, at `first` and after it.
__device__ void expand(const Fit& fit, const GrowingTree& tree, int index, int first,
                       bool may_split, bool is_kept) {
  const TrainParams& params = fit.params;
  const GrowingNode parent = tree.nodes[index];
  const SplitInfo& split = tree.splits[index];
  const bool pays_cat_l2 = split.bin == SORTED_CATEGORIES;
  const GainTerms terms(params, *tree.growth, parent, sums_of(parent), pays_cat_l2);
  const bool is_new_column = fit.workspace.limits_nodes && !tree.is_on_path(index, split.column);
  const RowRange range = fit.range_of(tree, index);
  GrowingNode children[2];
#pragma unroll
  for (int side = 0; side < 2; side++) {
    GrowingNode& child = children[side] = parent;
    sums_of(child) = side ? sums_of(parent) - sums_of(split) : sums_of(split);
    child.start = range.start + side * range.count;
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
    if (child.is_built) {
      child.slot = is_kept ? atomicAdd(&tree.growth->n_slots, 1)
                           : fit.capacity.n_kept_slots + first + side - tree.growth->first_pending;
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
    } else {
      const float64 hessian = node.hessian_count >> params.count_bits;
      finished.gain = hessian / (float64)tree.growth->hessian_scale;
    }
    out[node.final_index] = finished;
  }
}
