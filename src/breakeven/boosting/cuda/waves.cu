// The passage from one wave of trees to the next, which the host need not wait for. One thread runs
// each of these.

#include "boosting/cuda/layout.cuh"
#include "boosting/cuda/scoring.cuh"

extern "C" __global__ void review_wave(Fit fit) {
  Wave& wave = *fit.desk.wave;
  if (wave.stage == ENDED) return;
  bool is_grown = true;
  for (int tree = 0; tree < wave.n_trees; tree++) {
    is_grown &= fit.state.growth[tree].first_fresh == fit.state.growth[tree].n_nodes;
  }
  wave.stage = is_grown ? GROWN : GROWING;
}

extern "C" __global__ void advance_wave(Fit fit) {
  const Rules& rules = fit.rules;
  Wave wave = *fit.desk.wave;
  if (wave.stage != GROWN) return;
  wave.tree_columns += wave.n_trees * rules.n_columns;
  wave.trees = fit.finished(wave, wave.n_trees);
  if (wave.ends_round(rules)) {
    wave.round++, wave.first_output = 0, wave.losses += 2;
    if (rules.row_share < 1) *fit.desk.n_drawn = 0;
  } else {
    wave.first_output += wave.n_trees;
  }
  wave.n_trees = lesser(wave.most_trees, rules.n_outputs - wave.first_output);
  wave.stage = --wave.n_waves_left ? UNPLANTED : ENDED;
  *fit.desk.wave = wave;
}
