// Moves what the GPUs of one fit must agree on to and from the buffer that they sum. While a batch
// grows, that is its histograms. Between batches, it is the exponents that set the units of the
// gradients and the losses. blockIdx.y is a tree.

#include "boosting/cuda/fit.cuh"

// The buffer is [position, tree, bin], so that a step with few nodes uses only its beginning. A
// position stands for `nodes_per_position` pending nodes, of which at most one is built.
__device__ void exchange_histograms(const Fit& fit, HistogramBin* buffer, int nodes_per_position,
                                    bool is_incoming) {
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

__device__ void exchange_exponent_counts(const Fit& fit, int64* buffer, bool is_incoming) {
  FOR_EACH_IN_GRID(index, 2 * N_EXPONENTS) {
    const int64 i = blockIdx.y * 2 * N_EXPONENTS + index;
    int32& local = fit.workspace.exponent_counts[i];
    is_incoming ? local = buffer[i] : buffer[i] = local;
  }
}

// The buffer is [training or held out, exponent of a float64]. Each GPU marks its largest exponent,
// so that the sum shows the largest of all.
__device__ void exchange_loss_exponents(uint64* losses, int64* buffer, bool is_incoming) {
  constexpr int N_LOSS_EXPONENTS = 2048;
  static_assert(2 * N_EXPONENTS + N_LOSS_EXPONENTS <= PAGE_WORDS, "They must fit in one position.");
  int32* marks = reinterpret_cast<int32*>(buffer);
  FOR_EACH_IN_GRID(i, 2 * N_LOSS_EXPONENTS) {
    uint64* largest = losses + i / N_LOSS_EXPONENTS * LOSS_WORDS + MAX_EXPONENT;
    const uint64 exponent = i % N_LOSS_EXPONENTS;
    if (!is_incoming) {
      marks[i] = exponent == *largest;
    } else if (marks[i]) {
      atomicMax(largest, exponent);
    }
  }
}

extern "C" __global__ void exchange(Fit fit, int64* buffer, int64 nodes_per_position,
                                    int64 is_incoming) {
  const Schedule& schedule = *fit.workspace.schedule;
  if (schedule.stage == GROWING) {
    HistogramBin* bins = reinterpret_cast<HistogramBin*>(buffer);
    return exchange_histograms(fit, bins, nodes_per_position, is_incoming);
  }
  if (schedule.stage == NOT_STARTED) exchange_exponent_counts(fit, buffer, is_incoming);
  if (schedule.unsummed_losses && blockIdx.y == 0) {
    int64* rest = buffer + gridDim.y * 2 * N_EXPONENTS;
    exchange_loss_exponents(schedule.unsummed_losses, rest, is_incoming);
  }
}
