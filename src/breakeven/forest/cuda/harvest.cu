// Grown trees as their stored arrays. The twin of cpu/harvest.py. Levels are measured from the
// deepest up, and then written from the roots down. A thread takes a node, and its whole warp helps
// with a leaf that is not known to be pure.

#include "forest/cuda/layout.cuh"
#include "forest/cuda/members.cuh"
#include "forest/cuda/scores.cuh"

constexpr int THREADS = 128;
constexpr float64 IMPURITY_UNITS = 1ll << 56;

struct TreeArrays {
  int32 *columns, *links;
  float64* thresholds;
  bool* missing_left;
  int32 *set_starts, *n_samples;
  float64 *gains, *values;
  int32* outputs;
  bool* is_last;
  uint32* set_words;

  // [tree, (nodes, values, words)] in the assembly. These arrays begin at the first row.
  const int64* firsts;

  __device__ void put(int64 at, int output, float64 value, bool last) const {
    values[at] = value, outputs[at] = output, is_last[at] = last;
  }
};

// For a whole warp. Calls `visit(channel, weight)` on all lanes for 32 classes at a time.
template <typename Visit>
__device__ void weigh_classes(const Wave& wave, const Entry* entries, int n_rows, int output,
                              Visit visit) {
  __shared__ uint64 all_weights[THREADS];
  uint64* weights = all_weights + threadIdx.x - lane();
  for (int first = 0; first != NO_SLOT;) {
    int next = NO_SLOT;
    weights[lane()] = 0;
    __syncwarp();
    for (uint32 i = lane(); i < n_rows; i += WARP) {
      const int place = int(wave.target_of(entries[i], output)) - first;
      if (place >= WARP) next = lesser(next, first + place);
      else if (place >= 0) add_wide(weights + place, entries[i].weight);
    }
    __syncwarp();
    visit(first + lane(), int64(weights[lane()]));
    first = warp_min(next);
  }
}

// Calls `visit(lane, entries, n_rows)` on the whole warp for each lane that asks.
template <typename Visit>
__device__ void help(const Wave& wave, const Node& node, bool asks, Visit visit) {
  for (uint32 asking = __ballot_sync(WHOLE_WARP, asks); asking; asking &= asking - 1) {
    const int owner = __ffs(asking) - 1;
    auto get = [=](int value) { return __shfl_sync(WHOLE_WARP, value, owner); };
    const int start = get(node.start);
    visit(owner, wave.entries + start, get(node.n_rows));
  }
}

// A small level may have huge leaves, so its warps take fewer nodes than they have lanes.
__device__ int64 own_index(const Level& level, int nodes_a_warp) {
  const int64 index = (int64(blockIdx.x) * THREADS + threadIdx.x) / WARP * nodes_a_warp + lane();
  return lane() < nodes_a_warp && index < level.n_nodes ? index : -1;
}

extern "C" __global__ void measure(const Wave wave, const Level level, const Level next,
                                   int64 nodes_a_warp) {
  const int64 index = own_index(level, nodes_a_warp);
  Node node = level.nodes[greater(index, 0ll)];
  const bool is_leaf = index >= 0 && node.column == LEAF;
  node.forks = node.sets = 0, node.values = wave.n_outputs;
  help(wave, node, is_leaf && !node.is_pure && wave.n_classes,
       [&](int owner, const Entry* entries, int n_rows) {
    int count = 0;
    for (int output = 0; output < wave.n_outputs; output++) {
      weigh_classes(wave, entries, n_rows, output, [&](int, int64 weight) {
        count += __popc(__ballot_sync(WHOLE_WARP, weight > 0));
      });
    }
    if (lane() == owner) node.values = count, node.is_pure = count == wave.n_outputs;
  });
  if (index < 0) return;
  if (!is_leaf) {
    const Node &left = next.nodes[node.children], &right = next.nodes[node.children + 1];
    node.forks = left.forks + right.forks + 1, node.values = left.values + right.values;
    node.sets = left.sets + right.sets + wave.is_categorical[node.column];
  } else if (node.is_pure && wave.n_shared_values) {
    node.values = 0;
  }
  level.nodes[index] = node;
}

// For a whole warp, as are the next two.
__device__ int64 weigh(const Entry* entries, int n_rows) {
  int64 weight = 0;
  for (uint32 i = lane(); i < n_rows; i += WARP) weight += entries[i].weight;
  return warp_sum(weight);
}

__device__ float64 impurity_of(const Wave& wave, const Entry* entries, int n_rows, int output,
                               float64 weight, float64 mean) {
  float64 reach = 0;
  for (uint32 i = lane(); i < n_rows; i += WARP) {
    reach = greater(reach, fabs(wave.target_of(entries[i], output) - mean));
  }
  for (int distance = WARP / 2; distance > 0; distance /= 2) {
    reach = greater(reach, __shfl_xor_sync(WHOLE_WARP, reach, distance));
  }
  int64 total = 0;
  for (uint32 i = lane(); i < n_rows; i += WARP) {
    const float64 target = wave.target_of(entries[i], output);
    float64 term = (target - mean) / reach;
    if (!wave.takes_logs) term *= term;
    else if (target > 0 && mean > 0) term = target / reach * portable_log(target / mean) - term;
    else term = fabs(term);
    total += int64(rint(entries[i].weight / weight * term * IMPURITY_UNITS));
  }
  return greater(warp_sum(total), 0ll) / IMPURITY_UNITS * reach * (wave.takes_logs ? 1 : reach);
}

// Returns a regressor's impurity.
__device__ float64 write_mixed(const Wave& wave, const Entry* entries, int n_rows, float64 total,
                               int64 at, const TreeArrays& out) {
  float64 impurity = 0;
  for (int output = 0; output < wave.n_outputs; output++) {
    if (wave.n_classes) {
      weigh_classes(wave, entries, n_rows, output, [&](int channel, int64 own) {
        const uint32 votes = __ballot_sync(WHOLE_WARP, own > 0);
        if (own) out.put(at + __popc(votes & (1u << lane()) - 1), channel, own / total, false);
        at += __popc(votes);
      });
      continue;
    }
    const float64 first = wave.target_of(entries[0], output);
    int bits = MAX_SCALE_BITS;
    for (uint32 i = lane(); i < n_rows; i += WARP) {
      bits = lesser(bits, wave.scale_bits(entries[i], output));
    }
    bits = warp_min(bits);
    int64 sum = 0;
    bool varies = false;
    for (uint32 i = lane(); i < n_rows; i += WARP) {
      sum += wave.amount_of(entries[i], output, bits);
      varies |= wave.target_of(entries[i], output) != first;
    }
    const float64 mean = wave.origins[output] + warp_sum(sum) / total / power_of_two(bits);
    varies = __ballot_sync(WHOLE_WARP, varies);
    if (lane() == 0) out.put(at, output, varies ? mean : first, false);
    if (varies) impurity += impurity_of(wave, entries, n_rows, output, total, mean);
    at++;
  }
  __syncwarp();
  if (lane() == 0) out.is_last[at - 1] = true;
  return impurity / wave.n_outputs;
}

__device__ void place_children(const Node& node, bool has_set, Node& left, Node& right) {
  const int forks = node.forks + 1, values = node.values, sets = node.sets + has_set;
  left.place = 2 * forks - 1, right.place = 2 * forks;
  right.forks = forks + left.forks, right.values = values + left.values;
  right.sets = sets + left.sets;
  left.forks = forks, left.values = values, left.sets = sets;
}

extern "C" __global__ void write_level(const Wave wave, const Level level, const Level next,
                                       int64 nodes_a_warp, const TreeArrays out) {
  const int64 index = own_index(level, nodes_a_warp);
  Node node = level.nodes[greater(index, 0ll)];
  if (node.depth == 0) node.place = node.forks = node.values = node.sets = 0;
  // What lies under a fork that was pruned gets no place.
  const bool is_real = index >= 0 && node.place >= 0, is_fork = node.column != LEAF;
  const int64* firsts = out.firsts + 3 * node.tree;
  const int64 link = firsts[1] + node.values, own_values = link - out.firsts[1];
  const bool is_leaf = is_real && !is_fork, is_small = node.n_rows <= WARP;
  float64 weight = 0, impurity = 0;
  for (int i = 0; is_leaf && is_small && i < node.n_rows; i++) {
    weight += wave.entries[node.start + i].weight;
  }
  help(wave, node, is_leaf && !is_small, [&](int owner, const Entry* entries, int n_rows) {
    const int64 found = weigh(entries, n_rows);
    if (lane() == owner) weight = found;
  });
  help(wave, node, is_leaf && !node.is_pure, [&](int owner, const Entry* entries, int n_rows) {
    const float64 total = __shfl_sync(WHOLE_WARP, weight, owner);
    const int64 first = __shfl_sync(WHOLE_WARP, own_values, owner);
    const float64 found = write_mixed(wave, entries, n_rows, total, first, out);
    if (lane() == owner) impurity = found;
  });
  if (!is_real) return;

  const int64 at = firsts[0] - out.firsts[0] + node.place, set = firsts[2] + SET_WORDS * node.sets;
  const bool has_set = is_fork && wave.is_categorical[node.column];
  out.columns[at] = node.column, out.n_samples[at] = node.n_rows;
  out.thresholds[at] = is_fork ? node.threshold : weight;
  out.missing_left[at] = is_fork && node.missing_left;
  out.gains[at] = is_fork && node.gain > 0 ? node.gain * wave.trees[node.tree].gain_unit : impurity;
  out.set_starts[at] = has_set ? set : NUMERIC;
  for (int word = 0; word < SET_WORDS * has_set; word++) {
    out.set_words[set - out.firsts[2] + word] = level.sets[index * SET_WORDS + word];
  }
  if (is_fork) {
    out.links[at] = 2 * node.forks + 1;
    place_children(node, has_set, next.nodes[node.children], next.nodes[node.children + 1]);
  } else if (node.is_pure && wave.n_shared_values) {
    out.links[at] = wave.entries[node.start].target;
  } else {
    out.links[at] = link;
    for (int output = 0; node.is_pure && output < wave.n_outputs; output++) {
      const float64 target = wave.target_of(wave.entries[node.start], output);
      const bool is_last = output == wave.n_outputs - 1;
      if (wave.n_classes) out.put(own_values + output, target, 1, is_last);
      else out.put(own_values + output, output, target, is_last);
    }
  }
}
