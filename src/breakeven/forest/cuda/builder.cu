// Creates the nodes of the next level, and queues by tier those that may be split.
// The twin of cpu/builder.py. Threads past the end stay active for the warp-level calls.

#include "forest/cuda/batch.cuh"

// The whole warp must call this. A lane with no node to create passes `is_valid = false`.
__device__ void init_node(const Batch& batch, const LevelQueues& queues, ForestNode* nodes,
                          int index, bool is_valid, int64 key, int tree, int start, int size,
                          int depth) {
  // A node starts as a leaf with no children and no id. With one sample, it is known to be pure.
  if (is_valid) {
    nodes[index] = {key, 0, 0, tree, start, size, 0, depth, LEAF, -1, 0, size == 1, 0, -1};
  }
  const bool may_split = is_valid && size >= batch.min_samples_split && depth < batch.max_depth;
  const int node_tier =
      size <= SMALL_NODE ? SMALL : size <= queues.max_warp_samples ? MEDIUM : LARGE;
  for (int tier = 0; tier < N_TIERS; tier++) {
    const int position = claim_index(queues.counts + tier, may_split && tier == node_tier);
    if (may_split && tier == node_tier) queues.nodes[tier * queues.capacity + position] = index;
  }
}

// One thread takes a tree. `starts` has the index of each tree's first sample.
extern "C" __global__ void init_roots(const Batch batch, const int32* starts, const TreeLevel roots,
                                      const LevelQueues queues) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  const int tree = lesser<int>(index, roots.n_nodes - 1), size = starts[tree + 1] - starts[tree];
  const int64 key = batch.specs[tree].root_key;
  if (batch.has_bounds && index == tree) {
    roots.bounds[2 * tree] = -infinity(), roots.bounds[2 * tree + 1] = infinity();
  }
  init_node(batch, queues, roots.nodes, index, index == tree, key, tree, starts[tree], size, 0);
}

// One thread takes a node of `level`, and gives it two children in `next` if it was split.
extern "C" __global__ void add_children(const Batch batch, const TreeLevel level,
                                        const TreeLevel next, const LevelQueues queues) {
  const int64 index = int64(blockIdx.x) * blockDim.x + threadIdx.x;
  const ForestNode node = level.nodes[lesser(index, level.n_nodes - 1)];
  const bool is_internal = index < level.n_nodes && node.column != LEAF;
  const int left = 2 * claim_index(queues.counts + N_TIERS, is_internal);
  if (is_internal) level.nodes[index].left_child = left;
  for (int side = 0; side < 2; side++) {
    init_node(batch, queues, next.nodes, left + side, is_internal, mix(node.key, CHILD_KEY + side),
              node.tree, node.start + side * node.n_left,
              side ? node.n_samples - node.n_left : node.n_left, node.depth + 1);
  }
}
