// The next level's nodes, and the queues of those that may be split.

#include "forest/cuda/layout.cuh"
#include "forest/cuda/members.cuh"
#include "forest/cuda/scores.cuh"

struct Queues {
  int32* nodes;  // [tier, place]
  int64 capacity, most_warp_rows;
  int32* counts;  // by tier, and then of the forks above
};

// For a whole warp.
__device__ void open_node(const Wave& wave, const Queues& queues, Node* nodes, int index,
                          bool is_real, int64 key, int tree, int start, int n_rows, int depth) {
  if (is_real) {
    nodes[index] = {key, 0, 0, tree, start, n_rows, 0, depth, LEAF, -1, 0, n_rows == 1, 0, -1};
  }
  const bool is_open = is_real && n_rows >= wave.least_split_rows && depth < wave.most_depth;
  const int own_tier = n_rows <= FEW_ROWS ? FEW : n_rows <= queues.most_warp_rows ? SOME : MANY;
  for (int tier = 0; tier < N_TIERS; tier++) {
    const int place = claim(queues.counts + tier, is_open && tier == own_tier);
    if (is_open && tier == own_tier) queues.nodes[tier * queues.capacity + place] = index;
  }
}

extern "C" __global__ void plant(const Wave wave, const int32* starts, const Level roots,
                                 const Queues queues) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  const int tree = lesser<int>(index, roots.n_nodes - 1), n_rows = starts[tree + 1] - starts[tree];
  const int64 key = wave.trees[tree].key;
  open_node(wave, queues, roots.nodes, index, index == tree, key, tree, starts[tree], n_rows, 0);
}

extern "C" __global__ void branch(const Wave wave, const Level level, const Level next,
                                  const Queues queues) {
  const int64 index = int64(blockIdx.x) * blockDim.x + threadIdx.x;
  const Node node = level.nodes[lesser(index, level.n_nodes - 1)];
  const bool is_fork = index < level.n_nodes && node.column != LEAF;
  const int left = 2 * claim(queues.counts + N_TIERS, is_fork);
  if (is_fork) level.nodes[index].children = left;
  for (int side = 0; side < 2; side++) {
    open_node(wave, queues, next.nodes, left + side, is_fork, mix(node.key, LEFT_CHILD + side),
              node.tree, node.start + side * node.n_left,
              side ? node.n_rows - node.n_left : node.n_left, node.depth + 1);
  }
}
