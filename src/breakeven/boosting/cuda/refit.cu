// Refits the leaves of a batch's only tree to quantiles of their residuals, by radix selection.
// A pass is `count_digits` and then `choose_digits`, for all leaves at once.

#include "boosting/cuda/fit.cuh"
#include "boosting/cuda/gain.cuh"

// Converts between a float32 and an unsigned integer that sorts in the same order.
__device__ uint32 residual_key(float32 residual) {
  const int32 bits = __float_as_int(residual);
  return bits ^ (bits >> 31 | 0x80000000u);
}
__device__ float32 residual_of(int32 key) {
  return __int_as_float(key ^ (~key >> 31 | 0x80000000u));
}

// The tree's two lists of rows are no longer needed, so they take each row's leaf and key.
extern "C" __global__ void compute_residuals(Fit fit) {
  const Schedule schedule = *fit.workspace.schedule;
  if (!is_at(schedule, GROWN)) return;
  const int64 output = schedule.first_output;
  FOR_EACH_IN_GRID(i, 2 * fit.params.max_leaves) {
    RadixSelection& selection = fit.workspace.selections[i];
    selection.stage = FIRST_RANK, selection.quantile = fit.data.alphas[output];
  }
  const float64 *targets = fit.targets(output), *raw = fit.state.raw + output * fit.params.n_rows;
  FOR_EACH_IN_GRID(position, fit.n_sampled()) {
    const int row = fit.rows(0, 0)[position];
    fit.list(0, 0)[position] = fit.leaf_of(schedule.trees, row);
    fit.list(0, 1)[position] = residual_key(targets[row] - raw[row]);
  }
}

__device__ int64 integer_weight(const Fit& fit, int row) {
  float64 weight = fit.params.is_weighted ? fit.data.weights[row] : 1;
  if (fit.params.objective == ABSOLUTE_PERCENTAGE_ERROR) {
    weight /= fabs(fit.targets(fit.workspace.schedule->first_output)[row]);
  }
  return weight * fit.params.weight_scale;
}

extern "C" __global__ void count_digits(Fit fit) {
  if (!is_at(*fit.workspace.schedule, GROWN)) return;
  const bool is_unweighted = fit.params.quantile_method == LINEAR;
  FOR_EACH_IN_GRID(position, fit.n_sampled()) {
    RadixSelection& selection = fit.workspace.selections[fit.list(0, 0)[position]];
    const int row = is_unweighted ? 0 : fit.rows(0, 0)[position];
    const uint64 key = uint64(uint32(fit.list(0, 1)[position])) << ROW_BITS | row;
    const uint64 digit = key >> (FIRST_SHIFT - selection.n_bits) ^ selection.prefix << DIGIT_BITS;
    if (digit >= N_DIGITS || selection.stage == SELECTED) continue;
    const int64 weight = is_unweighted ? 1 : integer_weight(fit, row);
    atomicAdd(reinterpret_cast<uint64*>(selection.counts + digit), uint64(weight));
  }
}

__device__ int64 first_rank(const TrainParams& params, float64 quantile, int64 total) {
  if (params.quantile_method == LINEAR) return quantile * (total - 1);
  const float64 position = quantile * total;
  const int64 rank = params.quantile_method == INVERTED_CDF ? ceil(position) - 1 : position;
  return lesser(greater<int64>(rank, 0), total - 1);
}

// Sets the rank to interpolate towards, and how far. The first key has `weight`, after `below`.
__device__ void second_rank(const TrainParams& params, RadixSelection& selection, int64 below,
                            int64 weight) {
  const int64 total = selection.total;
  if (params.quantile_method == LINEAR) {
    const float64 position = selection.quantile * (total - 1);
    selection.rank = lesser(int64(position) + 1, total - 1);
    selection.fraction = position - floor(position);
  } else if (params.quantile_method == INVERTED_CDF || below == 0 || below == total - weight) {
    selection.rank = 0, selection.fraction = 0;
  } else {
    const bool is_light = weight < params.weight_scale;
    selection.rank = below - 1;
    selection.fraction = is_light ? 1 : 1 - (selection.quantile * total - below) / weight;
  }
}

__device__ void choose_digit(const TrainParams& params, RadixSelection& selection) {
  const bool is_first = selection.stage == FIRST_RANK;
  if (is_first && !selection.n_bits) {
    int64 total = 0;
    for (const int64 count : selection.counts) total += count;
    if (!total) {
      selection.value = 0, selection.stage = SELECTED;
      return;
    }
    selection.total = total, selection.rank = first_rank(params, selection.quantile, total);
  }
  int digit = 0;
  int64 below = selection.below;
  while (selection.rank >= below + selection.counts[digit]) below += selection.counts[digit++];
  const int64 weight = selection.counts[digit], shift = FIRST_SHIFT - selection.n_bits;
  for (int64& count : selection.counts) count = 0;
  const uint64 prefix = selection.prefix << DIGIT_BITS | digit;
  if (shift > (is_first ? params.last_shift : ROW_BITS)) {
    selection.prefix = prefix, selection.below = below, selection.n_bits += DIGIT_BITS;
    return;
  }

  selection.prefix = selection.below = selection.n_bits = 0;
  const float64 residual = residual_of(prefix >> (ROW_BITS - shift));
  if (is_first) {
    selection.value = residual;
    second_rank(params, selection, below, weight);
  } else {
    selection.value += selection.fraction * (residual - selection.value);
  }
  selection.stage = is_first && selection.fraction ? SECOND_RANK : SELECTED;
}

// Each thread takes one leaf.
extern "C" __global__ void choose_digits(Fit fit) {
  const Schedule schedule = *fit.workspace.schedule;
  const GrowingTree tree = fit.tree_of(0);
  const int index = blockIdx.x * THREADS + threadIdx.x;
  if (!is_at(schedule, GROWN) || index >= tree.growth->n_nodes) return;
  const int leaf = tree.nodes[index].final_index;
  if (leaf == NOT_IN_TREE || tree.is_internal(index)) return;
  RadixSelection& selection = fit.workspace.selections[leaf];
  if (selection.stage != SELECTED) choose_digit(fit.params, selection);
  schedule.trees[leaf].value = selection.value * schedule.learning_rate;
}

// One thread runs this.
extern "C" __global__ void restore_monotonicity(Fit fit) {
  const Schedule schedule = *fit.workspace.schedule;
  if (!is_at(schedule, GROWN)) return;
  FinishedNode* nodes = schedule.trees;
  GrowingNode* bounds = fit.state.nodes;
  const int n_nodes = fit.state.growth->n_final;
  for (int index = n_nodes - 1; index >= 0; index--) {
    const int left = nodes[index].left;
    bounds[index].value = !left ? nodes[index].value
                                : (bounds[left].value * nodes[left].n_rows +
                                   bounds[left + 1].value * nodes[left + 1].n_rows) /
                                      nodes[index].n_rows;
  }
  bounds[0].lower = -infinity(), bounds[0].upper = infinity();
  for (int index = 0; index < n_nodes; index++) {
    const float64 lower = bounds[index].lower, upper = bounds[index].upper;
    const int left = nodes[index].left;
    nodes[index].value = clamp(bounds[index].value, lower, upper);
    if (!left) continue;
    for (GrowingNode* child = bounds + left; child < bounds + left + 2; child++) {
      child->lower = lower, child->upper = upper, child->value = clamp(child->value, lower, upper);
    }
    bound_siblings(bounds[left], bounds[left + 1], fit.data.directions[nodes[index].column]);
  }
}
