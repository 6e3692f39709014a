// The twin of cpu/leaves.py. Rows find their leaves by walking the finished tree.

#include "boosting/cuda/layout.cuh"
#include "boosting/cuda/scoring.cuh"

__device__ int leaf_of(const Fit& fit, const Finished* nodes, int64 row) {
  int at = 0;
  while (const int left = nodes[at].left) {
    const int code = fit.codes(nodes[at].column)[row * fit.room.stripe_width];
    at = left + !nodes[at].left_codes.has(code);
  }
  return at;
}

extern "C" __global__ void move_rows(Fit fit) {
  const Wave wave = *fit.desk.wave;
  if (!wave.is_at(GROWN, blockIdx.y)) return;
  const Finished* nodes = fit.finished(wave, blockIdx.y);
  float64* raw = fit.state.raw + (wave.first_output + blockIdx.y) * fit.rules.n_rows;
  FOR_EACH_IN_GRID(row, fit.rules.n_rows) {
    const float64 old = raw[row];
    raw[row] = old + nodes[leaf_of(fit, nodes, row)].value;
  }
}

// A float32's bits as an unsigned integer of the same order, and back.
__device__ uint32 key_of(float32 value) {
  const int32 bits = __float_as_int(value);
  return bits ^ (bits >> 31 | 0x80000000u);
}
__device__ float32 value_of(int32 key) { return __int_as_float(key ^ (~key >> 31 | 0x80000000u)); }

// The tree's lists have served, and now take each drawn row's leaf and residual.
extern "C" __global__ void note_residuals(Fit fit) {
  const Wave wave = *fit.desk.wave;
  if (!wave.is_at(GROWN)) return;
  FOR_EACH_IN_GRID(position, fit.n_drawn()) {
    const int row = fit.rows(0, 0)[position];
    fit.list(0, 0)[position] = leaf_of(fit, wave.trees, row);
    fit.list(0, 1)[position] = key_of(fit.data.targets[row] - fit.state.raw[row]);
  }
}

constexpr int FIRST_SHIFT = 56, ROW_BITS = 32;

extern "C" __global__ void tally_digits(Fit fit, int64 shift) {
  if (!fit.desk.wave->is_at(GROWN)) return;
  const bool is_counted = fit.rules.quantile_method == LINEAR;
  FOR_EACH_IN_GRID(position, fit.n_drawn()) {
    Selection& selection = fit.desk.selections[fit.list(0, 0)[position]];
    const int row = is_counted ? 0 : fit.rows(0, 0)[position];
    const uint64 digits = (uint64(uint32(fit.list(0, 1)[position])) << ROW_BITS | row) >> shift;
    if (digits / N_DIGITS != selection.prefix) continue;
    const uint64 weight = is_counted ? 1 : int64(fit.data.weights[row] * fit.rules.weight_scale);
    atomicAdd(selection.tally + digits % N_DIGITS, weight);
  }
}

__device__ int64 first_rank(const Rules& rules, int64 total) {
  if (rules.quantile_method == LINEAR) return rules.quantile * (total - 1);
  const float64 position = rules.quantile * total;
  const int64 rank = rules.quantile_method == INVERTED_CDF ? ceil(position) - 1 : position;
  return lesser(greater<int64>(rank, 0), total - 1);
}

// Sets the rank to interpolate towards, and how far.
__device__ void second_rank(const Rules& rules, Selection& selection, int64 below, int64 weight) {
  const int64 total = selection.total;
  if (rules.quantile_method == LINEAR) {
    const float64 position = rules.quantile * (total - 1);
    selection.rank = lesser(int64(position) + 1, total - 1);
    selection.fraction = position - floor(position);
  } else if (rules.quantile_method == INVERTED_CDF || below == 0 || below == total - weight) {
    selection.rank = 0, selection.fraction = 0;
  } else {
    const bool is_light = weight < rules.weight_scale;
    selection.rank = below - 1;
    selection.fraction = is_light ? 1 : 1 - (rules.quantile * total - below) / weight;
  }
}

// A thread takes a leaf, and adds a digit to its first or its second selection.
extern "C" __global__ void choose_digits(Fit fit, int64 shift, int64 last_shift, int64 is_second) {
  const Wave wave = *fit.desk.wave;
  if (!wave.is_at(GROWN)) return;
  const Rules& rules = fit.rules;
  const Tree tree = fit.tree(0);
  const int index = blockIdx.x * THREADS + threadIdx.x;
  if (index >= tree.growth->n_nodes) return;
  const Node& node = tree.nodes[index];
  if (node.order == NOT_IN_TREE || tree.is_fork(index)) return;
  Selection& selection = fit.desk.selections[node.order];
  if (shift == FIRST_SHIFT && !is_second) {
    int64 sum = 0;
    for (const uint64 tally : selection.tally) sum += tally;
    selection.total = sum, selection.rank = selection.first_rank = first_rank(rules, sum);
  }
  const int64 total = selection.total;

  int digit = 0;
  int64 rank = selection.rank;
  for (; total && rank >= int64(selection.tally[digit]); digit++) rank -= selection.tally[digit];
  const int64 weight = selection.tally[digit];
  for (uint64& tally : selection.tally) tally = 0;
  const uint64 prefix = selection.prefix * N_DIGITS + digit;
  selection.rank = rank, selection.prefix = shift == last_shift ? 0 : prefix;
  if (shift != last_shift) return;

  float64 value = total ? value_of(prefix >> (ROW_BITS - last_shift)) : 0;
  if (is_second) {
    const float64 first = selection.first_value;
    value = total && selection.fraction ? first + selection.fraction * (value - first) : first;
  } else {
    selection.first_value = value;
    second_rank(rules, selection, selection.first_rank - rank, weight);
  }
  wave.trees[node.order].value = value * rules.learning_rate;
}

extern "C" __global__ void restore_monotony(Fit fit) {
  const Wave wave = *fit.desk.wave;
  if (threadIdx.x || !wave.is_at(GROWN)) return;
  Finished* nodes = wave.trees;
  Node* bounds = fit.state.nodes;
  const int n_nodes = fit.state.growth->n_ordered;
  for (int index = n_nodes - 1; index >= 0; index--) {
    const int left = nodes[index].left;
    bounds[index].value = !left ? nodes[index].value
                                : (bounds[left].value * nodes[left].n_rows +
                                   bounds[left + 1].value * nodes[left + 1].n_rows) /
                                      nodes[index].n_rows;
  }
  bounds[0].lower = -infinity(), bounds[0].upper = infinity();
  for (int index = 0; index < n_nodes; index++) {
    const Node& own = bounds[index];
    const int left = nodes[index].left;
    nodes[index].value = clamp(own.value, own.lower, own.upper);
    if (!left) continue;
    for (Node* child = bounds + left; child < bounds + left + 2; child++) {
      child->lower = own.lower, child->upper = own.upper;
      child->value = clamp(child->value, own.lower, own.upper);
    }
    bound_siblings(bounds[left], bounds[left + 1], fit.data.directions[nodes[index].column]);
  }
}
