// Applies each queued node's best split, if it gains enough. The twin of cpu/partitioner.py.

#include "forest/cuda/group.cuh"

// Turns a cut between the ranks `below` and `above` into a threshold on the column's values.
__device__ float64 threshold_of(const Batch& batch, const SplitRecord& best, int below, int above) {
  if (above == MISSING) return infinity();
  const float64* values = batch.max_values + best.column * batch.max_ranks;
  const float64* edges = batch.edges + best.column * batch.max_ranks;
  float64 wanted = batch.random_splits ? best.threshold : values[below] / 2 + values[above] / 2;
  if (batch.is_exact[best.column]) {
    return values[below] <= wanted && wanted < values[above] ? wanted : values[below];
  }
  return clamp(wanted, edges[below], edges[above - 1]);
}

// One group takes a node. It writes left samples from the front and right ones from the back.
// Sums are exact, so the order of the samples on each side does not matter.
extern "C" __global__ void __launch_bounds__(MAX_THREADS)
partition(const Batch batch, const TreeLevel level, const NodeQueue queue) {
  __shared__ int32 side_counts[MAX_THREADS / WARP][2];
  if (group::index() >= queue.n_nodes) return;
  const int index = queue.nodes[group::index()];
  ForestNode& node = level.nodes[index];
  const SplitRecord& best = best_split(queue, group::index(), batch.max_features);
  if (best.gain == -infinity()) return;
  // Convert the gain from the node's scale to the forest's, so that nodes can be compared.
  const float64 ratio = batch.n_classes ? 1 : batch.scale * power_of_two(-node.scale_bits);
  const bool is_squared = !batch.takes_logs && !batch.takes_medians;
  const float64 gain = best.gain / best.shrinkage * ratio * (is_squared ? ratio : 1);
  if (gain < batch.specs[node.tree].min_gain) return;

  // A small node's samples are all in registers before any is written, so it works in place.
  TreeSample* samples = batch.samples + node.start;
  TreeSample* out = TIER == SMALL ? samples : batch.spare + node.start;
  const int n_samples = node.n_samples, cut = best.cut, missing_left = best.missing_left;
  const bool is_categorical = HAS_SETS && batch.is_categorical[best.column];
  int32* counts = side_counts[group::index_in_block()];
  if (group::thread() < 2) counts[group::thread()] = 0;
  group::sync();
  int below = 0, above = MISSING;
  group::gather(batch, samples, n_samples, best.column, [&](uint32 i, auto& sample, int rank) {
    const bool is_valid = i < n_samples;
    if (rank <= cut) below = greater(below, rank);
    else above = lesser(above, rank);
    const bool goes_left = rank == MISSING  ? missing_left
                           : is_categorical ? best.bitset[rank / 8] >> rank % 8 & 1
                                            : rank <= cut;
    const int left = claim_index(counts, is_valid && goes_left);
    const int right = claim_index(counts + 1, is_valid && !goes_left);
    if (is_valid) out[goes_left ? left : n_samples - 1 - right] = sample;
  });
  group::sync();
  if (TIER != SMALL) {
#pragma unroll 4
    for (uint32 i = group::thread(); i < n_samples; i += group::size()) samples[i] = out[i];
  }
  below = group::maximum(below), above = group::minimum(above);
  if (is_categorical && group::thread() < BITSET_WORDS) {
    const uint32* words = reinterpret_cast<const uint32*>(best.bitset);
    level.bitsets[int64(index) * BITSET_WORDS + group::thread()] = words[group::thread()];
  }
  if (group::thread()) return;
  node.n_left = counts[0], node.column = best.column, node.missing_left = missing_left;
  node.gain = gain;
  node.threshold = is_categorical ? 0 : threshold_of(batch, best, below, above);
}
