// Adds a finished tree's leaf values to the raw predictions. Every row walks down the tree.

#include "boosting/cuda/fit.cuh"

extern "C" __global__ void update_predictions(Fit fit) {
  const Schedule schedule = *fit.workspace.schedule;
  if (!is_at(schedule, GROWN, blockIdx.y)) return;
  const FinishedNode* nodes = fit.finished(schedule, blockIdx.y);
  const int64 first = (schedule.first_output + blockIdx.y) * fit.params.n_rows;
  FOR_EACH_IN_GRID(row, fit.params.n_rows) {
    const float64 old = fit.state.raw[first + row];
    const float64 sum = fit.state.raw[first + row] = old + nodes[fit.leaf_of(nodes, row)].value;
    if (schedule.history) schedule.history[first + row] = sum;
  }
}

// Adds the leaves of any trees of this fit to `out`, in their order.
extern "C" __global__ void add_trees(Fit fit, const FinishedNode* trees, int64 n_trees,
                                     float64* out) {
  FOR_EACH_IN_GRID(row, fit.params.n_rows) {
    float64 sum = out[row];
    for (int64 tree = 0; tree < n_trees; tree++) {
      const FinishedNode* nodes = trees + tree * (2 * fit.params.max_leaves - 1);
      sum += nodes[fit.leaf_of(nodes, row)].value;
    }
    out[row] = sum;
  }
}
