// Growth level by level, for trees that only their depth limits.
//
// Every split is then made, so no priority queue is needed to choose them. The queue would only
// number the nodes, on one thread, and that would take longer than the rest of the growth. So the
// nodes keep the order in which they were made, and many trees are renumbered at once afterwards.

#include "boosting/cuda/growth.cuh"

// Chooses the pending nodes' splits, and expands all leaves that have one.
extern "C" __global__ void __launch_bounds__(PLAN_THREADS, 1) plan_level(Fit fit) {
  __shared__ int32 picks[MAX_PENDING / 2], n_picks, n_last_pairs;
  const GrowingTree tree = fit.tree_of(blockIdx.x);
  const int n_known = tree.growth->n_nodes, n_slots = tree.growth->n_slots;
  if (tree.growth->first_pending == n_known) return;
  if (threadIdx.x == 0) n_picks = n_last_pairs = 0;
  choose_splits(fit, tree);
  __syncthreads();

  // Children at the greatest depth need no rows or histograms, and so are never pending.
  const int max_picks = fit.capacity.max_pending / 2;
  for (int index = threadIdx.x; index - int(threadIdx.x) < n_known; index += PLAN_THREADS) {
    const GrowingNode& node = tree.nodes[lesser(index, n_known - 1)];
    const bool splits = index < n_known && node.priority > 0 && !node.left;
    const bool is_last = splits && node.depth + 1 == fit.params.max_depth;
    const int left = n_known + 2 * claim(fit, is_last, &n_last_pairs);
    const int i = claim(fit, splits && !is_last, &n_picks);
    if (is_last) {
      expand(fit, tree, index, left, false, false);
      for (int child = left; child < left + 2; child++) {
        tree.nodes[child].priority = tree.splits[child].gain = 0;
      }
    } else if (splits && i < max_picks) {
      picks[i] = index;
    }
  }
  __syncthreads();
  const int first = n_known + 2 * n_last_pairs, n_expanded = lesser(n_picks, max_picks);
  if (threadIdx.x == 0) {
    tree.growth->first_pending = first, tree.growth->n_nodes = first + 2 * n_expanded;
  }
  __syncthreads();
  if (const int i = threadIdx.x; i < n_expanded) {
    const bool is_kept = keeps_histograms(fit.capacity, n_slots, 2 * n_expanded);
    expand(fit, tree, picks[i], first + 2 * i, true, is_kept);
  }
  if (n_expanded) return;

  if (first < 2 * fit.params.max_leaves) {
    for (int i = threadIdx.x; i < first; i += PLAN_THREADS) tree.nodes[i].final_index = i;
    tree.growth->n_final = first;
  } else if (threadIdx.x == 0) {
    replay(fit, tree);  // The tree is full, and the queue decides which split is one too many.
  }
  __syncthreads();
  const Schedule& schedule = *fit.workspace.schedule;
  finish_tree(fit.params, tree, schedule.learning_rate, fit.finished(schedule, blockIdx.x));
}

// Copies finished trees to `all_out`, with their nodes in the order in which the queue would have
// reached them. A block of one thread takes each tree.
extern "C" __global__ void renumber_nodes(Fit fit, const FinishedNode* trees, QueuedLeaf* queues,
                                          FinishedNode* all_out) {
  const int64 max_leaves = fit.params.max_leaves, first = blockIdx.x * (2 * max_leaves - 1);
  const FinishedNode* nodes = trees + first;
  FinishedNode* out = all_out + first;
  Queue queue = {queues + blockIdx.x * max_leaves, 0};
  const auto visit = [&](int node, int final_index, float64 parent_order) {
    const FinishedNode copy = out[final_index] = nodes[node];
    const float64 order = fit.params.is_depthwise ? parent_order - 1 : copy.gain;
    if (copy.left) queue.push({order, final_index, copy.left});
  };
  visit(0, 0, fit.params.max_depth + 1);
  for (int n_final = 1; queue.size; n_final += 2) {
    const QueuedLeaf parent = queue.entries[0];  // Here, `node` is its left child.
    queue.pop();
    out[parent.final_index].left = n_final;
    for (int side = 0; side < 2; side++) visit(parent.node + side, n_final + side, parent.order);
  }
}
