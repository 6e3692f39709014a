// The writer, which turns grown trees into the arrays of an `Ensemble`. The twin of cpu/writer.py,
// which explains the order of the nodes. `count_subtrees` runs on each level from the deepest up,
// and `write_nodes` from the roots down. One thread takes a node, but its whole warp reads the
// samples of a leaf that is large or is not known to be pure.

#include "forest/cuda/leaf.cuh"

// For each lane in turn that `wants` it, the whole warp calls `visit(that lane, its leaf)`.
template <typename Visit>
__device__ void for_leaves(const Batch& batch, const ForestNode& node, bool wants, Visit visit) {
  for (uint32 pending = __ballot_sync(WHOLE_WARP, wants); pending; pending &= pending - 1) {
    const int owner = __ffs(pending) - 1;
    auto broadcast = [=](int value) { return __shfl_sync(WHOLE_WARP, value, owner); };
    visit(owner, Leaf{batch, batch.samples + broadcast(node.start), broadcast(node.n_samples)});
  }
}

// This thread's node, or -1. A small level may have huge leaves, so its warps take fewer nodes
// than they have lanes.
__device__ int64 node_index(const TreeLevel& level, int nodes_per_warp) {
  const int64 index = (int64(blockIdx.x) * THREADS + threadIdx.x) / WARP * nodes_per_warp + lane();
  return lane() < nodes_per_warp && index < level.n_nodes ? index : -1;
}

// Makes the node a leaf unless its subtree has a saving, and keeps that saving in its key.
__device__ void prune(const TreeSpec& spec, const ForestNode* next_nodes, ForestNode& node) {
  float64 saving = 0;
  if (node.column != LEAF) {
    saving = node.gain * spec.gain_unit - spec.ccp_alpha;
    saving += __longlong_as_double(next_nodes[node.left_child].key);
    saving += __longlong_as_double(next_nodes[node.left_child + 1].key);
  }
  if (saving <= 0) node.column = LEAF, saving = 0;
  node.key = __double_as_longlong(saving);
}

// Prunes, and counts the internal nodes, leaf values and bitsets in each node's subtree.
extern "C" __global__ void count_subtrees(const Batch batch, const TreeLevel level,
                                          const TreeLevel next, int64 nodes_per_warp) {
  const int64 index = node_index(level, nodes_per_warp);
  ForestNode node = level.nodes[greater(index, 0ll)];
  const TreeSpec& spec = batch.specs[node.tree];
  if (index >= 0 && spec.ccp_alpha) prune(spec, next.nodes, node);
  const bool is_leaf = index >= 0 && node.column == LEAF;
  node.n_internal = node.n_bitsets = 0, node.n_values = batch.n_outputs;
  for_leaves(batch, node, is_leaf && !node.is_pure && batch.n_classes, [&](int owner, Leaf leaf) {
    int count = 0;
    for (int output = 0; output < batch.n_outputs; output++) {
      leaf.sum_classes(output, [&](int, int64 weight) {
        count += __popc(__ballot_sync(WHOLE_WARP, weight > 0));
      });
    }
    if (lane() == owner) node.n_values = count, node.is_pure = count == batch.n_outputs;
  });
  if (index < 0) return;
  if (!is_leaf) {
    const ForestNode &left = next.nodes[node.left_child], &right = next.nodes[node.left_child + 1];
    node.n_internal = left.n_internal + right.n_internal + 1;
    node.n_values = left.n_values + right.n_values;
    node.n_bitsets = left.n_bitsets + right.n_bitsets + batch.is_categorical[node.column];
  } else if (node.is_pure && batch.n_shared_values) {
    node.n_values = 0;
  } else if (batch.has_bounds && batch.n_classes) {
    node.n_values = batch.n_classes;
  }
  level.nodes[index] = node;
}

// Gives both children their ids, and replaces their subtree counts by offsets.
__device__ void number_children(const ForestNode& node, bool has_bitset, ForestNode* nodes) {
  ForestNode &left = nodes[node.left_child], &right = nodes[node.left_child + 1];
  const int n_internal = node.n_internal + 1, n_bitsets = node.n_bitsets + has_bitset;
  left.node_id = 2 * n_internal - 1, right.node_id = 2 * n_internal;
  right.n_internal = n_internal + left.n_internal, right.n_values = node.n_values + left.n_values;
  right.n_bitsets = n_bitsets + left.n_bitsets;
  left.n_internal = n_internal, left.n_values = node.n_values, left.n_bitsets = n_bitsets;
}

extern "C" __global__ void write_nodes(const Batch batch, const TreeLevel level,
                                       const TreeLevel next, int64 nodes_per_warp,
                                       const Output out) {
  const int64 index = node_index(level, nodes_per_warp);
  ForestNode node = level.nodes[greater(index, 0ll)];
  if (node.depth == 0) node.node_id = node.n_internal = node.n_values = node.n_bitsets = 0;
  // The descendants of a pruned node never get an id, and are not written.
  const bool is_valid = index >= 0 && node.node_id >= 0, is_internal = node.column != LEAF;
  const int64* offsets = out.offsets + 3 * node.tree;
  const int64 link = offsets[1] + node.n_values, first_value = link - out.offsets[1];
  const bool is_leaf = is_valid && !is_internal, is_small = node.n_samples <= WARP;
  float64 weight = 0, impurity = 0;
  for (int i = 0; is_leaf && is_small && i < node.n_samples; i++) {
    weight += batch.samples[node.start + i].weight;
  }
  for_leaves(batch, node, is_leaf && !is_small, [&](int owner, Leaf leaf) {
    const int64 leaf_weight = leaf.total_weight();
    if (lane() == owner) weight = leaf_weight;
  });
  for_leaves(batch, node, is_leaf && !node.is_pure, [&](int owner, Leaf leaf) {
    const float64 leaf_weight = __shfl_sync(WHOLE_WARP, weight, owner);
    const int64 first = __shfl_sync(WHOLE_WARP, first_value, owner);
    const float64 leaf_impurity = leaf.write_values(leaf_weight, first, out);
    if (lane() == owner) impurity = leaf_impurity;
  });
  if (!is_valid) return;

  const int64 i = offsets[0] - out.offsets[0] + node.node_id;
  const int64 set_start = offsets[2] + BITSET_WORDS * node.n_bitsets;
  const bool has_bitset = is_internal && batch.is_categorical[node.column];
  out.columns[i] = node.column, out.n_samples[i] = node.n_samples;
  // A leaf has no threshold or gain, so those fields hold its weight and its impurity.
  out.thresholds[i] = is_internal ? node.threshold : weight;
  out.missing_left[i] = is_internal && node.missing_left;
  const bool has_gain = is_internal && node.gain > 0;
  out.gains[i] = has_gain ? node.gain * batch.specs[node.tree].gain_unit : impurity;
  out.set_starts[i] = has_bitset ? set_start : NUMERIC;
  for (int word = 0; word < BITSET_WORDS * has_bitset; word++) {
    out.set_words[set_start - out.offsets[2] + word] = level.bitsets[index * BITSET_WORDS + word];
  }
  if (is_internal) {
    out.links[i] = 2 * node.n_internal + 1;
    number_children(node, has_bitset, next.nodes);
  } else if (node.is_pure && batch.n_shared_values) {
    out.links[i] = batch.samples[node.start].target;
  } else {
    out.links[i] = link;
    for (int output = 0; node.is_pure && output < batch.n_outputs; output++) {
      const float64 target = batch.target_of(batch.samples[node.start], output);
      const bool is_last = output == batch.n_outputs - 1;
      if (batch.n_classes) out.put_value(first_value + output, target, 1, is_last);
      else out.put_value(first_value + output, output, target, is_last);
    }
  }
}
