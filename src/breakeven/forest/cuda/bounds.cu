// Monotonic constraints. The twin of cpu/bounds.py, which explains them. One warp takes a node.

#include "forest/cuda/leaf.cuh"

__device__ int64 warp_index() { return (int64(blockIdx.x) * THREADS + threadIdx.x) / WARP; }

__device__ float64 node_value(const Batch& batch, const ForestNode& node) {
  const Leaf leaf = {batch, batch.samples + node.start, node.n_samples};
  return leaf.value_of(0, leaf.total_weight());
}

extern "C" __global__ void bound_children(const Batch batch, const TreeLevel level,
                                          const TreeLevel next) {
  if (warp_index() >= level.n_nodes) return;
  const ForestNode& node = level.nodes[warp_index()];
  if (node.column == LEAF) return;
  const float64 lower = level.bounds[2 * warp_index()], upper = level.bounds[2 * warp_index() + 1];
  const int direction = batch.directions[node.column];
  float64 middle = 0;
  for (int side = 0; direction && side < 2; side++) {
    middle += node_value(batch, next.nodes[node.left_child + side]) / 2;
  }
  middle = clamp(middle, lower, upper);
  if (lane()) return;
  float64* bounds = next.bounds + 2 * int64(node.left_child);
  bounds[0] = direction < 0 ? middle : lower, bounds[1] = direction > 0 ? middle : upper;
  bounds[2] = direction > 0 ? middle : lower, bounds[3] = direction < 0 ? middle : upper;
}

// Overwrites the values that `write_nodes` wrote. A classifier's leaf has space for both classes.
extern "C" __global__ void clip_leaves(const Batch batch, const TreeLevel level, const Output out) {
  if (warp_index() >= level.n_nodes) return;
  const ForestNode& node = level.nodes[warp_index()];
  if (node.column != LEAF || (node.depth && node.node_id < 0)) return;
  const float64* bounds = level.bounds + 2 * warp_index();
  const float64 value = clamp(node_value(batch, node), bounds[0], bounds[1]);
  // A root's counts were never replaced by its offsets, which are 0.
  const int64 in_tree = node.depth ? node.n_values : 0;
  const int64 first = out.offsets[3 * node.tree + 1] - out.offsets[1] + in_tree;
  const int last = batch.n_classes > 0;
  if (lane() > last) return;
  out.put_value(first + lane(), lane(), lane() == last ? value : 1 - value, lane() == last);
}
