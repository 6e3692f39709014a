// Moves what the GPUs of one fit must agree on to and from the buffers that they sum.

#include "boosting/cuda/fit.cuh"

// The buffer is [position, tree, bin], so that a step with few nodes uses only its beginning. A
// position stands for `nodes_per_position` pending nodes, of which at most one is built.
// blockIdx.y is a tree.
extern "C" __global__ void exchange_histograms(Fit fit, HistogramBin* buffer,
                                               int64 nodes_per_position, int64 is_incoming) {
  const GrowingTree tree = fit.tree_of(blockIdx.y);
  const int first = tree.growth->first_pending, n_pending = tree.growth->n_nodes - first;
  const int64 n_bins = fit.capacity.n_pages * N_BINS * GROUP_WIDTH;
  for (int pending = 0; pending < n_pending; pending++) {
    const GrowingNode& node = tree.nodes[first + pending];
    if (!node.is_built) continue;
    HistogramBin* local = fit.histogram(blockIdx.y, node.slot, 0);
    const int64 position = pending / nodes_per_position;
    HistogramBin* shared = buffer + (position * gridDim.y + blockIdx.y) * n_bins;
    FOR_EACH_IN_GRID(bin, n_bins) {
      is_incoming ? local[bin] = shared[bin] : shared[bin] = local[bin];
    }
  }
}

// The buffer is [rank, training or held out], and a thread takes each of the two. Every GPU writes
// zeros but for its own rank, so that the sum gathers them.
extern "C" __global__ void export_exponents(Fit fit, uint64* buffer, int64 rank, int64 n_ranks) {
  const Schedule& schedule = *fit.workspace.schedule;
  if (!ends_round(schedule, fit.params)) return;
  for (int64 other = 0; other < n_ranks; other++) buffer[2 * other + threadIdx.x] = 0;
  buffer[2 * rank + threadIdx.x] = schedule.losses[threadIdx.x * LOSS_WORDS + MAX_EXPONENT];
}

extern "C" __global__ void import_exponents(Fit fit, const uint64* buffer, int64 n_ranks) {
  const Schedule& schedule = *fit.workspace.schedule;
  if (!ends_round(schedule, fit.params)) return;
  uint64& largest = schedule.losses[threadIdx.x * LOSS_WORDS + MAX_EXPONENT];
  for (int64 rank = 0; rank < n_ranks; rank++) {
    largest = greater(largest, buffer[2 * rank + threadIdx.x]);
  }
}
