// Chooses the columns on which each pending node may split. Each warp takes one node.

#include "boosting/cuda/fit.cuh"

// Whether one interaction set contains the column and the columns of all ancestors.
__device__ bool may_interact(const Fit& fit, const GrowingTree& tree, int index, int column) {
  if (tree.nodes[index].n_path_columns >= fit.params.max_path_columns) {
    return tree.is_on_path(index, column);
  }
  const int64 n_words = fit.params.n_interaction_words;
  for (int word = 0; word < n_words; word++) {
    int64 common = fit.data.interaction_sets[column * n_words + word];
    for (int ancestor = tree.nodes[index].parent; common && ancestor >= 0;
         ancestor = tree.nodes[ancestor].parent) {
      common &= fit.data.interaction_sets[tree.splits[ancestor].column * n_words + word];
    }
    if (common) return true;
  }
  return n_words == 0;
}

// Keeps a fraction of the `n_unseen` marked columns, by selection sampling. A column is taken if
// more are still wanted than its draw, so only that comparison is sequential.
__device__ void sample(bool* is_allowed, int n_columns, int n_unseen, float64 fraction, int64 key) {
  const int lane = threadIdx.x % WARP;
  int n_wanted = ceil(fraction * n_unseen);
  for (int column = lane; column - lane < n_columns; column += WARP) {
    const bool is_marked = column < n_columns && is_allowed[column];
    const uint32 marked = __ballot_sync(WHOLE_WARP, is_marked);
    const int n_left = n_unseen - __popc(marked & ((1u << lane) - 1));
    const int draw = is_marked ? int(uniform(key, column) * n_left) : n_columns;
    uint32 taken = 0;
#pragma unroll
    for (int other = 0; other < WARP; other++) {
      const bool is_taken = __shfl_sync(WHOLE_WARP, draw, other) < n_wanted;
      taken |= uint32(is_taken) << other, n_wanted -= is_taken;
    }
    if (is_marked) is_allowed[column] = taken >> lane & 1;
    n_unseen -= __popc(marked);
  }
}

extern "C" __global__ void choose_columns(Fit fit) {
  const GrowingTree tree = fit.tree_of(blockIdx.y);
  const int lane = threadIdx.x % WARP, pending = blockIdx.x * WARPS + threadIdx.x / WARP;
  const int index = tree.growth->first_pending + pending, n_columns = fit.params.n_columns;
  if (index >= tree.growth->n_nodes) return;
  const bool* in_tree = fit.workspace.schedule->tree_columns + blockIdx.y * fit.params.n_columns;
  bool* is_allowed = fit.state.is_allowed + fit.first_candidate(blockIdx.y, pending);
  const GrowingNode& node = tree.nodes[index];
  int n_marked = 0;
  for (int column = lane; column < n_columns; column += WARP) {
    n_marked += is_allowed[column] = in_tree[column];
  }
  if (const float64 fraction = fit.params.level_column_fraction; fraction < 1) {
    const int64 key = mix(mix(tree.nodes[0].key, LEVEL_KEY), node.depth);
    sample(is_allowed, n_columns, warp_sum(n_marked), fraction, key);
  }
  n_marked = 0;
  for (int column = lane; column < n_columns; column += WARP) {
    n_marked += is_allowed[column] = is_allowed[column] && may_interact(fit, tree, index, column);
  }
  if (const float64 fraction = fit.params.node_column_fraction; fraction < 1) {
    sample(is_allowed, n_columns, warp_sum(n_marked), fraction, node.key);
  }
}
