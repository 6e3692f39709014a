// The criterion, which scores every cut of one binned column. The twin of cpu/criterion.py.
// A group fills histograms in shared memory, a few channels at a time. Its first warp then takes
// their prefix sums and scores the cuts, with each lane taking BINS_PER_LANE adjacent bins.

#include "forest/cuda/medians.cuh"

constexpr int TIER_BINS = TIER == SMALL ? SMALL_NODE : N_BINS, BINS_PER_LANE = TIER_BINS / WARP;
constexpr int N_CELLS = HAS_SETS ? N_BINS : TIER_BINS;  // Even a small node may see any category.

// A group's part of the block's shared memory. builder.py computes the same size.
struct Histogram {
  uint64 *weights, *sums;  // `sums` is [channel, cell].
  uint32* counts;
  int32* category_order;  // only with HAS_SETS
  int n_channels;

  __device__ Histogram(uint64* shared, int n_channels) : n_channels(n_channels) {
    weights = shared + group::index_in_block() * (N_CELLS / 2) * (2 * n_channels + 3 + HAS_SETS);
    sums = weights + N_CELLS;
    counts = reinterpret_cast<uint32*>(sums + n_channels * N_CELLS);
    category_order = reinterpret_cast<int32*>(counts + N_CELLS);
  }
};

// The state of a group that searches one node.
struct Splitter {
  const Batch& batch;
  const TreeSample* samples;
  int n_samples, scale_bits;
  int64 key, min_leaf_weight;
  Histogram histogram;
  // The current column's ranks, gathered once. In a small node each lane keeps one in a register.
  uint16* ranks;
  const int32* orders;  // only with TAKES_MEDIANS: [output, position]
  const float64* bounds;  // only with monotonic constraints
  int lane_rank;

  // Calls `visit(sample, rank)` once for each sample.
  template <typename Visit>
  __device__ void for_samples(Visit visit) const {
    auto rank_of = [&](uint32 i, auto&) { return TIER == SMALL ? lane_rank : ranks[i]; };
    group::for_samples(samples, n_samples, rank_of, [&](uint32 i, auto& sample, int rank) {
      if (i < n_samples) visit(sample, rank);
    });
  }
};

struct Cut {
  float64 gain;
  int left_bin, n_left;
};

// A bin's index in the histogram. A lane's bins lie a warp apart, which avoids bank conflicts.
__device__ int cell_of(int bin) { return bin % BINS_PER_LANE * WARP + bin / BINS_PER_LANE; }

// Returns the sum of the bins before this lane's, and sets `total` to the sum of all bins.
template <typename T>
__device__ T exclusive_scan(const T* cells, T& total) {
  T lane_sum = 0;
#pragma unroll
  for (int i = 0; i < BINS_PER_LANE; i++) lane_sum += cells[i * WARP + lane()];
  T sum = lane_sum;
#pragma unroll
  for (int distance = 1; distance < WARP; distance *= 2) {
    const T lower = __shfl_up_sync(WHOLE_WARP, sum, distance);
    if (lane() >= distance) sum += lower;
  }
  total = __shfl_sync(WHOLE_WARP, sum, WARP - 1);
  return sum - lane_sum;
}

// The first bin after `left_bin` that is not empty. The group's first warp calls it.
__device__ int next_occupied(const Histogram& histogram, int left_bin) {
  int next = TIER_BINS;
  for (int bin = left_bin + 1 + lane(); bin < TIER_BINS; bin += WARP) {
    if (histogram.counts[cell_of(bin)]) next = lesser(next, bin);
  }
  return warp_min(next);
}

__device__ float64 weighted_log(float64 total, float64 weight) {
  return total * portable_log(greater(total, 1.0) / weight);
}

// The scores of the cuts after one lane's bins, summed over the channels.
struct CutScores {
  float64 scores[BINS_PER_LANE], weight;
  uint32 allowed, count_before;  // `allowed` has a bit for each of the lane's cuts.

  // Finds the cuts that leave both sides large enough. To save registers, it replaces each bin's
  // weight in the histogram by the weight on the left of its cut, as a float64.
  __device__ void init(const Splitter& splitter, int first_bin) {
    const Histogram& histogram = splitter.histogram;
    uint32 n_samples;
    uint64 total, left = exclusive_scan(histogram.weights, total);
    uint32 count = count_before = exclusive_scan(histogram.counts, n_samples);
    const uint32 min_count = splitter.batch.min_samples_leaf;
    weight = int64(total), allowed = 0;
#pragma unroll
    for (int i = 0; i < BINS_PER_LANE; i++) {
      const int cell = i * WARP + lane(), bin = lane() * BINS_PER_LANE + i;
      count += histogram.counts[cell], left += histogram.weights[cell];
      // An extra tree's two sides are the two halves of the histogram.
      const bool is_cut = splitter.batch.random_splits ? bin == TIER_BINS / 2 - 1
                                                       : histogram.counts[cell] && bin >= first_bin;
      const bool has_count = (count >= min_count) & (n_samples - count >= min_count);
      const bool has_weight = int64(lesser(left, total - left)) >= splitter.min_leaf_weight;
      allowed |= (is_cut & has_count & has_weight) << i, scores[i] = 0;
      histogram.weights[cell] = __double_as_longlong(float64(int64(left)));
    }
  }

  __device__ void add_channel(const Splitter& splitter, const uint64* sums) {
    uint64 node_sum, running = exclusive_scan(sums, node_sum);
    // Skip an empty channel. Under squared error, amounts have signs and may merely cancel.
    if (!node_sum && (TAKES_LOGS || splitter.batch.n_classes)) return;
    const float64 total = int64(node_sum);
    const float64 parent = TAKES_LOGS ? weighted_log(total, weight) : total / weight;
#pragma unroll
    for (int i = 0; i < BINS_PER_LANE; i++) {
      running += sums[i * WARP + lane()];
      if (!(allowed >> i & 1)) continue;
      const float64 left = int64(running), right = total - left, w = left_weight(splitter, i);
      if (TAKES_LOGS) {
        const float64 term = weighted_log(left, w) + weighted_log(right, weight - w) - parent;
        // A Poisson split may not leave a side whose mean is 0.
        scores[i] += !splitter.batch.n_classes && (left == 0 || right == 0) ? -infinity() : term;
      } else {
        const float64 excess = left - parent * w;
        scores[i] += excess * excess;
      }
    }
  }

  // Adds one output's fall in absolute error. `direction` is the column's monotonic constraint.
  template <typename BinOf>
  __device__ void add_medians(const Splitter& splitter, BinOf bin_of, int output, int direction) {
    const int32* order = splitter.orders + int64(output) * splitter.n_samples;
    for (int i = 0; i < BINS_PER_LANE; i++) {
      if (!__ballot_sync(WHOLE_WARP, allowed >> i & 1)) continue;
      const int64 on_left = left_weight(splitter, i), total = weight;
      AbsoluteError node = {-total}, left = {-on_left}, right = {on_left - total};
      for (int first = 0; first < splitter.n_samples; first += WARP) {
        // Each lane loads one sample, which all lanes then take in turn.
        const int index = order[lesser(first + lane(), splitter.n_samples - 1)];
        const TreeSample sample = splitter.samples[index];
        const int64 own = rint(splitter.batch.scaled_target(sample, output, splitter.scale_bits));
        const int own_bin = TIER == SMALL
                                ? __shfl_sync(WHOLE_WARP, bin_of(splitter.lane_rank), index)
                                : bin_of(splitter.ranks[index]);
        for (int k = 0; k < lesser<int>(WARP, splitter.n_samples - first); k++) {
          const int64 target = __shfl_sync(WHOLE_WARP, own, k);
          const uint32 added = __shfl_sync(WHOLE_WARP, sample.weight, k);
          const bool is_left = __shfl_sync(WHOLE_WARP, own_bin, k) <= lane() * BINS_PER_LANE + i;
          node.add(added, target);
          left.add(is_left ? added : 0, target), right.add(is_left ? 0 : added, target);
        }
      }
      scores[i] += int64(node.error - left.error - right.error);
      if (direction) constrain(splitter, direction, i, left.median, right.median);
    }
  }

  // Applies `constrain` to the means of a channel.
  __device__ void constrain_means(const Splitter& splitter, int direction, const uint64* sums) {
    uint64 node_sum, running = exclusive_scan(sums, node_sum);
#pragma unroll
    for (int i = 0; i < BINS_PER_LANE; i++) {
      running += sums[i * WARP + lane()];
      const float64 left = int64(running), right = float64(int64(node_sum)) - left;
      const float64 w = left_weight(splitter, i);
      constrain(splitter, direction, i, left / w, right / (weight - w));
    }
  }

  // Forbids a cut unless its sides' scaled values are in order, and within the node's bounds.
  __device__ void constrain(const Splitter& splitter, int direction, int i, float64 left,
                            float64 right) {
    const float64 origin = splitter.batch.origins[0], scale = power_of_two(splitter.scale_bits);
    const float64 low = origin + (direction > 0 ? left : right) / scale;
    const float64 high = origin + (direction > 0 ? right : left) / scale;
    const bool is_kept = splitter.bounds[0] <= low && low <= high && high <= splitter.bounds[1];
    if (!is_kept) allowed &= ~(1u << i);
  }

  // Turns scores into gains. Every lane gets the first best cut.
  __device__ Cut choose_cut(const Splitter& splitter) const {
    Cut cut = {-infinity(), 0, 0};
    int count = count_before;
#pragma unroll
    for (int i = 0; i < BINS_PER_LANE; i++) {
      count += splitter.histogram.counts[i * WARP + lane()];
      if (!(allowed >> i & 1)) continue;
      const float64 left = left_weight(splitter, i);
      const float64 gain = TAKES_LOGS || TAKES_MEDIANS
                               ? scores[i]
                               : scores[i] * weight / (left * (weight - left));
      if (gain > cut.gain) cut = {gain, lane() * BINS_PER_LANE + i, count};
    }
    const float64 max_gain = warp_max(cut.gain);
    const int winner = __ffs(__ballot_sync(WHOLE_WARP, cut.gain == max_gain)) - 1;
    auto broadcast = [=](int value) { return __shfl_sync(WHOLE_WARP, value, winner); };
    return {max_gain, broadcast(cut.left_bin), broadcast(cut.n_left)};
  }

  __device__ static float64 left_weight(const Splitter& splitter, int i) {
    return __longlong_as_double(splitter.histogram.weights[i * WARP + lane()]);
  }
};

// Fills the sums of one output, for as many channels from `first` on as the histogram holds, and
// with `with_totals` the counts and weights too. Returns the node's next class, or NOT_FOUND.
template <typename BinOf>
__device__ int fill_histogram(const Splitter& splitter, BinOf bin_of, int output, int first,
                              bool with_totals) {
  const Batch& batch = splitter.batch;
  const Histogram& histogram = splitter.histogram;
  group::sync();
  for (int cell = group::thread(); cell < TIER_BINS; cell += group::size()) {
    if (with_totals) histogram.counts[cell] = 0, histogram.weights[cell] = 0;
    for (int i = 0; i < histogram.n_channels; i++) histogram.sums[i * N_CELLS + cell] = 0;
  }
  group::sync();
  int next = NOT_FOUND;
  splitter.for_samples([&](const TreeSample& sample, int rank) {
    const int cell = cell_of(bin_of(rank));
    const int channel = batch.n_classes ? int(batch.target_of(sample, output)) - first : 0;
    if (with_totals) {
      atomicAdd(histogram.counts + cell, 1u);
      atomic_add_64(histogram.weights + cell, sample.weight);
    }
    if (channel >= histogram.n_channels) {
      next = lesser(next, first + channel);
    } else if (channel >= 0) {
      const uint64 amount =
          batch.n_classes ? sample.weight : batch.amount_of(sample, output, splitter.scale_bits);
      atomic_add_64(histogram.sums + channel * N_CELLS + cell, amount);
    }
  });
  group::sync();
  return group::minimum(next);
}

// The best cut after `first_bin` or a later bin. Only the group's first warp gets the result.
template <typename BinOf>
__device__ Cut best_cut(const Splitter& splitter, BinOf bin_of, int column, int first_bin) {
  const bool has_bounds = HAS_OPTIONS && splitter.batch.has_bounds;
  const int direction = has_bounds ? splitter.batch.directions[column] : 0;
  const Histogram& histogram = splitter.histogram;
  CutScores scores;
  bool is_first_pass = true;
  for (int output = 0; output < splitter.batch.n_outputs; output++) {
    for (int channel = splitter.batch.first_channel; channel != NOT_FOUND; is_first_pass = false) {
      channel = fill_histogram(splitter, bin_of, output, channel, is_first_pass);
      if (!group::is_first_warp()) continue;
      if (is_first_pass) scores.init(splitter, first_bin);
      if (TAKES_MEDIANS) scores.add_medians(splitter, bin_of, output, direction);
      for (int i = 0; !TAKES_MEDIANS && i < histogram.n_channels; i++)
        scores.add_channel(splitter, histogram.sums + i * N_CELLS);
    }
  }
  if (!group::is_first_warp()) return {};
  if (!TAKES_MEDIANS && direction) {  // For two classes, the last channel is the second.
    const uint64* sums = histogram.sums + (histogram.n_channels - 1) * N_CELLS;
    scores.constrain_means(splitter, direction, sums);
  }
  return scores.choose_cut(splitter);
}
