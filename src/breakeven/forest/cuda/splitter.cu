// The splitter, which finds the best split of each queued node. The twin of cpu/splitter.py, which
// explains the two-level search. `find_split` is the first level, in which a node's groups divide
// its candidate columns among them. `refine_split` is the second, on the best column only.

#include "forest/cuda/categories.cuh"
#include "forest/cuda/criterion.cuh"

struct RankRange {
  int low, high;  // inclusive
};

// The column at position `draw` of a random permutation, as in cpu/columns.py.
__device__ int draw_column(uint32 draw, int64 key, uint32 n_columns) {
  const int n_bits = 32 - __clz(n_columns);
  for (uint32 column = draw;;) {
#pragma unroll
    for (int shuffle = 0; shuffle < N_SHUFFLES; shuffle++) {
      const uint64 bits = mix(key, SHUFFLE_KEY + shuffle);
      column = (column * uint32(bits >> 32 | 1) + uint32(bits)) & (1u << n_bits) - 1;
      column ^= column >> (n_bits + 1 >> 1);
    }
    if (column < n_columns) {
      column += uint32(uniform(key, ROTATION_DRAW) * n_columns);
      return column - n_columns * (column >= n_columns);
    }
  }
}

__device__ bool is_pure(const Splitter& splitter) {
  for (int output = 0; output < splitter.batch.n_outputs; output++) {
    const float64 first = splitter.batch.target_of(splitter.samples[0], output);
    for (uint32 start = 0; start < splitter.n_samples; start += group::size()) {
      const uint32 i = lesser<uint32>(start + group::thread(), splitter.n_samples - 1);
      const TreeSample sample = splitter.samples[i];
      if (group::any(splitter.batch.target_of(sample, output) != first)) return false;
    }
  }
  return true;
}

// Gathers a column into the splitter, and returns the range of the values that are present.
__device__ RankRange load_ranks(Splitter& splitter, int column, bool& has_missing) {
  int low = MISSING, max_shifted = 0;
  bool saw_missing = false;
  auto visit = [&](uint32 i, const TreeSample&, int rank) {
    if (TIER == SMALL) splitter.lane_rank = rank;
    else if (i < splitter.n_samples) splitter.ranks[i] = rank;
    // Adding one wraps MISSING around to 0.
    low = lesser(low, rank), max_shifted = greater(max_shifted, rank + 1 & MISSING);
    saw_missing |= rank == MISSING;
  };
  group::gather(splitter.batch, splitter.samples, splitter.n_samples, column, visit);
  const RankRange range = {group::minimum(low), group::maximum(max_shifted) - 1};
  has_missing = group::any(saw_missing);
  return range;
}

// Draws `threshold` uniformly between the node's extreme values, and returns its cut.
__device__ int draw_threshold(const float64* max_values, RankRange range, int lane_rank, int64 key,
                              float64& threshold) {
  const float64 fraction = uniform(key, THRESHOLD_DRAW);
  threshold = (1 - fraction) * max_values[range.low] + fraction * max_values[range.high];
  if (TIER == SMALL) {
    lane_rank = lesser(lane_rank, range.high - 1);
    return group::maximum(max_values[lane_rank] <= threshold ? lane_rank : range.low);
  }
  for (int count = range.high - range.low; count > 1; count -= count / 2) {
    if (max_values[range.low + count / 2] <= threshold) range.low += count / 2;
  }
  return range.low;
}

// In a small node, a lane's bin is the number of samples with a lower rank.
__device__ int bin_by_order(int rank, int n_samples) {
  int n_lower = 0;
  for (int i = 0; i < n_samples; i++) n_lower += __shfl_sync(WHOLE_WARP, rank, i) < rank;
  return n_lower;
}

// Searches a column within `window`, and returns false if it is constant in this node. If it gains
// more than `best_gain`, the group's first warp updates that and `best`.
__device__ bool try_column(Splitter& splitter, int draw, int column, RankRange window,
                           float64& best_gain, SplitRecord& best) {
  const Batch& batch = splitter.batch;
  bool has_missing;
  RankRange range = load_ranks(splitter, column, has_missing);
  if (range.high - range.low + has_missing <= 0) return false;
  range = {greater(range.low, window.low), lesser(range.high, window.high)};
  const int64 key = mix(splitter.key, COLUMN_KEY + column);
  const bool is_categorical = HAS_SETS && batch.is_categorical[column];
  auto ordered = [&](int rank) {
    return is_categorical && rank != MISSING ? splitter.histogram.category_order[rank] : rank;
  };
  float64 threshold = 0, shrinkage = 1;
  int cut = range.high, lane_rank = TIER == SMALL ? splitter.lane_rank : MISSING;
  if (is_categorical) {
    range = {0, order_categories(splitter, key, range.high, shrinkage)};
    cut = uniform(key, THRESHOLD_DRAW) * range.high, lane_rank = ordered(lane_rank);
  } else if (batch.random_splits && range.low < range.high) {
    const float64* max_values = batch.max_values + column * batch.max_ranks;
    cut = draw_threshold(max_values, range, lane_rank, key, threshold);
  }
  const int span = range.high - range.low + 1;
  // The number of bins per rank, in fixed point. It is at most 1.
  const uint32 factor =
      TIER == SMALL ? 0 : lesser((N_BINS - 1 << RANK_BITS) / span, 1 << RANK_BITS);
  const int lane_bin =
      TIER == SMALL && !batch.random_splits ? bin_by_order(lane_rank, splitter.n_samples) : 0;

  // Missing values are tried on the right (0) and then on the left (1). Extra trees draw a side.
  int first_side = 0, last_side = has_missing && span > 1;
  if (batch.random_splits) {
    first_side = last_side = last_side && uniform(key, MISSING_SIDE_DRAW) < 0.5;
  }
  for (int missing_left = first_side; missing_left <= last_side; missing_left++) {
    auto bin_of = [&](int rank) -> int {
      rank = ordered(rank);
      if (batch.random_splits) {
        // Each side is spread over many bins, or all atomic adds would collide.
        const bool goes_right = rank == MISSING ? !missing_left : rank > cut;
        return goes_right * (TIER_BINS / 2) + lane() / 2 * BINS_PER_LANE;
      }
      if (rank == MISSING) return missing_left ? 0 : TIER_BINS - 1;
      const int offset = lesser(greater(rank - range.low, 0), span - 1);
      return missing_left + (TIER == SMALL ? lane_bin : offset * factor >> RANK_BITS);
    };
    const Cut found = best_cut(splitter, bin_of, column, missing_left);
    if (!group::is_first_warp() || !(found.gain * shrinkage > best_gain)) continue;
    const int left_bin = found.left_bin - missing_left;
    RankRange next_window = {};
    if (!batch.random_splits && TIER == SMALL) {
      cut = -warp_min(lane_bin == left_bin ? -lane_rank : 0);  // the highest rank in that bin
    } else if (!batch.random_splits) {
      auto first_rank = [&](int bin) -> int {
        return range.low + lesser<int>(((bin << RANK_BITS) + factor - 1) / factor, span);
      };
      const int right_bin = next_occupied(splitter.histogram, found.left_bin) - missing_left;
      cut = first_rank(left_bin + 1) - 1;
      if (span >= N_BINS) next_window = {first_rank(left_bin), first_rank(right_bin + 1) - 1};
    }
    // If the node has no missing values, those met later go to its larger child.
    const bool side = has_missing ? missing_left : found.n_left > splitter.n_samples / 2;
    if (is_categorical) write_bitset(splitter.histogram.category_order, cut, side, best.bitset);
    best_gain = found.gain * shrinkage;
    if (lane() == 0) {
      best.threshold = threshold, best.draw = draw, best.column = column, best.cut = cut;
      best.missing_left = side, best.shrinkage = shrinkage;
      best.window_first = next_window.low, best.window_last = next_window.high;
    }
  }
  return true;
}

// Each of a node's groups keeps its ranks in its own part of the node's spare samples.
__device__ Splitter make_splitter(const Batch& batch, const TreeLevel& level, int64 index,
                                  int part, int n_channels) {
  extern __shared__ uint64 shared[];
  const ForestNode& node = level.nodes[index];
  uint16* spare = reinterpret_cast<uint16*>(batch.spare + node.start);
  return {batch, batch.samples + node.start, node.n_samples, node.scale_bits, node.key,
          batch.specs[node.tree].min_leaf_weight, Histogram(shared, n_channels),
          spare + int64(part) * node.n_samples, batch.orders + node.start * batch.n_outputs,
          level.bounds + 2 * index};
}

// Chooses the scale of a regression node's targets before the search, and sorts them for absolute
// error. One group takes a node.
extern "C" __global__ void __launch_bounds__(MAX_THREADS)
scale_targets(const Batch batch, const TreeLevel level, const NodeQueue queue) {
  if (group::index() >= queue.n_nodes) return;
  ForestNode& node = level.nodes[queue.nodes[group::index()]];
  int bits = MAX_SCALE_BITS;
  for (uint32 i = group::thread(); i < node.n_samples; i += group::size()) {
    for (int output = 0; output < batch.n_outputs; output++) {
      bits = lesser(bits, batch.scale_bits_of(batch.samples[node.start + i], output));
    }
  }
  bits = group::minimum(bits);
  if (group::thread() == 0) node.scale_bits = bits;
  for (int64 output = 0; TAKES_MEDIANS && output < batch.n_outputs; output++) {
    int32* order = batch.orders + node.start * batch.n_outputs + output * node.n_samples;
    sort_samples(batch, batch.samples + node.start, node.n_samples, output, order);
  }
}

// Group `part` of a node takes the draws `part`, `part + n_groups`, and so on. Past `max_features`
// it goes on only until it has seen a column that is not constant.
extern "C" __global__ void __launch_bounds__(MAX_THREADS)
find_split(const Batch batch, const TreeLevel level, const NodeQueue queue, int64 n_channels) {
  if (group::index() >= queue.n_nodes * queue.n_groups) return;
  const uint32 n_groups = queue.n_groups, part = uint32(group::index()) % n_groups;
  const int index = queue.nodes[uint32(group::index()) / n_groups];
  SplitRecord& best = queue.splits[group::index()];
  Splitter splitter = make_splitter(batch, level, index, part, n_channels);
  float64 best_gain = -infinity();
  int first_varying = NOT_FOUND, lane_column;
  if (is_pure(splitter)) {
    if (part == 0 && group::thread() == 0) level.nodes[index].is_pure = true;
  } else {
    for (uint32 step = 0, draw = part; draw < batch.n_columns; step++, draw += n_groups) {
      if (draw >= batch.max_features && first_varying != NOT_FOUND) break;
      if (step % WARP == 0) {  // Each lane draws the column for one of the next 32 steps.
        const uint32 ahead = draw + lane() * n_groups;
        lane_column =
            ahead < batch.n_columns ? draw_column(ahead, splitter.key, batch.n_columns) : 0;
      }
      const int column = __shfl_sync(WHOLE_WARP, lane_column, step % WARP);
      const bool varies = try_column(splitter, draw, column, {0, MISSING}, best_gain, best);
      if (varies) first_varying = lesser<int>(first_varying, draw);
    }
  }
  if (group::thread()) return;
  best.gain = best_gain;
  if (best_gain == -infinity()) best.draw = first_varying;
}

// Searches the window around a node's best cut. One group takes a node.
extern "C" __global__ void __launch_bounds__(MAX_THREADS)
refine_split(const Batch batch, const TreeLevel level, const NodeQueue queue, int64 n_channels) {
  if (TIER == SMALL || group::index() >= queue.n_nodes) return;
  SplitRecord& best = best_split(queue, group::index(), batch.max_features);
  float64 gain = best.gain;
  if (gain == -infinity() || best.window_first >= best.window_last) return;
  Splitter splitter = make_splitter(batch, level, queue.nodes[group::index()], 0, n_channels);
  try_column(splitter, best.draw, best.column, {best.window_first, best.window_last}, gain, best);
  if (group::thread() == 0) best.gain = gain;
}
