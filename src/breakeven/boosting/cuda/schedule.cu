// Advances the `Schedule` from one batch of trees to the next, so that the host need not wait.
// One thread runs each of these kernels.

#include "boosting/cuda/fit.cuh"

// A batch has grown when none of its trees has a pending node.
extern "C" __global__ void check_growth(Fit fit) {
  Schedule& schedule = *fit.workspace.schedule;
  schedule.unsummed_losses = nullptr;  // By now, those of any earlier round have been summed.
  if (schedule.stage == ALL_DONE) return;
  int64 max_pending = 0;
  for (int tree = 0; tree < schedule.n_trees; tree++) {
    const GrowthState& growth = fit.state.growth[tree];
    max_pending = greater<int64>(max_pending, growth.n_nodes - growth.first_pending);
  }
  schedule.max_pending = max_pending, schedule.stage = max_pending ? GROWING : GROWN;
}

extern "C" __global__ void advance_schedule(Fit fit) {
  const TrainParams& params = fit.params;
  Schedule schedule = *fit.workspace.schedule;
  if (schedule.stage != GROWN) return;
  schedule.tree_columns += schedule.n_trees * params.n_columns;
  schedule.trees = fit.finished(schedule, schedule.n_trees);
  if (ends_round(schedule, params)) {
    schedule.round++, schedule.first_output = 0, schedule.losses += 2 * LOSS_WORDS;
    if (schedule.history) schedule.history += params.n_outputs * params.n_rows;
    if (params.samples_rows) *fit.workspace.n_sampled = 0;
  } else {
    schedule.first_output += schedule.n_trees;
  }
  schedule.n_trees = lesser(fit.capacity.max_trees, params.n_trees - schedule.first_output);
  schedule.stage = --schedule.n_batches_left ? NOT_STARTED : ALL_DONE;
  *fit.workspace.schedule = schedule;
}
