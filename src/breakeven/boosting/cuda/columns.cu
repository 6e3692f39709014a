// The twin of cpu/columns.py. A warp takes a fresh node.

#include "boosting/cuda/layout.cuh"
#include "boosting/cuda/scoring.cuh"

__device__ bool may_interact(const Fit& fit, const Tree& tree, int index, int column) {
  if (tree.nodes[index].n_path_columns >= fit.rules.most_path_columns) {
    return tree.is_on_path(index, column);
  }
  const int64 n_words = fit.rules.n_group_words;
  for (int word = 0; word < n_words; word++) {
    int64 shared = fit.data.groups[column * n_words + word];
    for (int above = tree.nodes[index].parent; shared && above >= 0;
         above = tree.nodes[above].parent) {
      shared &= fit.data.groups[tree.splits[above].column * n_words + word];
    }
    if (shared) return true;
  }
  return n_words == 0;
}

extern "C" __global__ void choose_columns(Fit fit) {
  const Tree tree = fit.tree(blockIdx.y);
  const int lane = threadIdx.x % WARP, fresh = blockIdx.x * WARPS + threadIdx.x / WARP;
  const int index = tree.growth->first_fresh + fresh, n_columns = fit.rules.n_columns;
  if (index >= tree.growth->n_nodes) return;
  const bool* of_tree = fit.desk.wave->tree_columns + blockIdx.y * fit.rules.n_columns;
  bool* out = fit.state.is_allowed + fit.by_column(blockIdx.y, fresh);
  int n_unseen = 0;
  for (int column = lane; column < n_columns; column += WARP) {
    n_unseen += out[column] = of_tree[column] && may_interact(fit, tree, index, column);
  }
  if (fit.rules.node_column_share == 1) return;

  n_unseen = warp_sum(n_unseen);
  int n_wanted = ceil(fit.rules.node_column_share * n_unseen);
  for (int column = lane; column - lane < n_columns; column += WARP) {
    const float64 draw = uniform(tree.nodes[index].key, column);
    uint32 waiting = __ballot_sync(WHOLE_WARP, column < n_columns && out[column]);
    for (; waiting; waiting &= waiting - 1, n_unseen--) {
      const int next = __ffs(waiting) - 1;
      const bool is_taken = __shfl_sync(WHOLE_WARP, draw, next) * n_unseen < n_wanted;
      if (lane == next) out[column] = is_taken;
      n_wanted -= is_taken;
    }
  }
}
