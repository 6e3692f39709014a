// The group of threads that works on one node: a warp or a block, as the macro TIER says.
// The splitter and the partitioner are written once against this interface, for all three tiers.
// Only their variants with HAS_OPTIONS have the code for sparse ranks and monotonic constraints,
// which would cost the others registers.

#include "forest/cuda/batch.cuh"

constexpr int MAX_THREADS = TIER == LARGE ? 1024 : 128;

// The best of the splits that a node's groups found. The earlier draw wins a tie, as on the CPU.
// Columns past `max_features` do not compete by gain: only the first that is not constant counts.
__device__ SplitRecord& best_split(const NodeQueue& queue, int64 position, int max_features) {
  SplitRecord *splits = queue.splits + position * queue.n_groups, *best = splits;
  for (SplitRecord* other = splits + 1; other < splits + queue.n_groups; other++) {
    const bool both_compete = other->draw < max_features && best->draw < max_features;
    const bool by_gain = both_compete && other->gain != best->gain;
    if (by_gain ? other->gain > best->gain : other->draw < best->draw) best = other;
  }
  return *best;
}

namespace group {

// The samples that each thread loads at once, to hide the latency of memory.
constexpr int UNROLL = TIER == SMALL ? 1 : TIER == MEDIUM ? 2 : 4;

__device__ int thread() { return TIER == LARGE ? threadIdx.x : lane(); }
__device__ int size() { return TIER == LARGE ? blockDim.x : WARP; }
__device__ int index_in_block() { return TIER == LARGE ? 0 : threadIdx.x / WARP; }
__device__ int64 index() { return int64(blockIdx.x) * (blockDim.x / size()) + index_in_block(); }
__device__ bool is_first_warp() { return TIER != LARGE || threadIdx.x < WARP; }

__device__ void sync() {
  if (TIER == LARGE) __syncthreads();
  else __syncwarp();
}

// These three are reductions, whose result every thread gets.
__device__ int minimum(int value) {
  value = warp_min(value);
  if (TIER != LARGE) return value;
  __shared__ int by_warp[WARP];
  __syncthreads();
  if (lane() == 0) by_warp[threadIdx.x / WARP] = value;
  __syncthreads();
  return warp_min(by_warp[lesser<int>(lane(), blockDim.x / WARP - 1)]);
}

__device__ int maximum(int value) { return -minimum(-value); }
__device__ bool any(bool vote) { return maximum(vote); }

// Calls `visit(i, sample, rank_of(i, sample))` for each sample. Whole warps make the call, so that
// it may use shuffles. A lane whose `i` is past the end gets the last sample again.
template <typename RankOf, typename Visit>
__device__ void for_samples(const TreeSample* samples, int n_samples, RankOf rank_of, Visit visit) {
  for (uint32 first = thread(); first - lane() < n_samples; first += UNROLL * size()) {
    auto clamped = [=](int k) { return lesser<uint32>(first + k * size(), n_samples - 1); };
    TreeSample loaded[UNROLL];
    int ranks[UNROLL];
#pragma unroll
    for (int k = 0; k < UNROLL; k++) loaded[k] = samples[clamped(k)];
#pragma unroll
    for (int k = 0; k < UNROLL; k++) ranks[k] = rank_of(clamped(k), loaded[k]);
#pragma unroll
    for (int k = 0; k < UNROLL; k++) visit(first + k * size(), loaded[k], ranks[k]);
    if (TIER == SMALL) break;
  }
}

// Calls `for_samples` with each sample's rank in a column of the training data.
template <typename Visit>
__device__ void gather(const Batch& batch, const TreeSample* samples, int n_samples, int column,
                       Visit visit) {
  if (HAS_OPTIONS && batch.is_sparse) {
    auto search = [&](uint32, const TreeSample& at) { return batch.search_row(at.row, column); };
    return for_samples(samples, n_samples, search, visit);
  }
  const int bits = batch.stripe_bits;
  const uint16* ranks =
      batch.ranks + ((column >> bits) * batch.n_rows << bits) + column % (1 << bits);
  auto rank_of = [=](uint32, const TreeSample& sample) { return ranks[int64(sample.row) << bits]; };
  for_samples(samples, n_samples, rank_of, visit);
}

}  // namespace group
