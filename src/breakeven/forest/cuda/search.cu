// A crew's best split among its share of a node's columns. The twin of cpu/search.py.

#include "forest/cuda/layout.cuh"
#include "forest/cuda/members.cuh"
#include "forest/cuda/scores.cuh"

struct Extent {
  int lowest, highest;
  bool has_missing;
};

__device__ int column_in(uint32 slot, int64 key, uint32 n_columns) {
  const int n_bits = 32 - __clz(n_columns);
  while (true) {
#pragma unroll
    for (int turn = 0; turn < N_SHUFFLES; turn++) {
      const uint64 bits = mix(key, FIRST_SHUFFLE + turn);
      slot = (slot * uint32(bits >> 32 | 1) + uint32(bits)) & (1u << n_bits) - 1;
      slot ^= slot >> (n_bits + 1 >> 1);
    }
    if (slot < n_columns) {
      slot += uint32(uniform(key, ROTATION) * n_columns);
      return slot - n_columns * (slot >= n_columns);
    }
  }
}

__device__ bool is_pure(const Site& site) {
  for (int output = 0; output < site.wave.n_outputs; output++) {
    const float64 first = site.wave.target_of(site.entries[0], output);
    for (uint32 start = 0; start < site.n_rows; start += crew::size()) {
      const Entry entry = site.entries[lesser<uint32>(start + crew::rank(), site.n_rows - 1)];
      if (crew::any(site.wave.target_of(entry, output) != first)) return false;
    }
  }
  return true;
}

__device__ Extent load_column(Site& site, int column) {
  int lowest = MISSING, above = 0;
  bool has_missing = false;
  crew::gather(site.wave, site.entries, site.n_rows, column,
               [&](uint32 at, const Entry&, int code) {
                 if (TIER == FEW)
                   site.own_code = code;
                 else if (at < site.n_rows)
                   site.codes[at] = code;
                 lowest = lesser(lowest, code), above = greater(above, code + 1 & MISSING);
                 has_missing |= code == MISSING;
               });
  return {crew::least(lowest), crew::most(above) - 1, crew::any(has_missing)};
}

__device__ int lead_class(const Site& site, int64 key, int output) {
  int64 lead = ~0ull >> 1;
  for (uint32 i = crew::rank(); i < site.n_rows; i += crew::size()) {
    const int64 lot = mix(mix(key, LEAD_ROW), site.entries[i].row) & 0x7FFFFFFF00000000;
    lead = lesser(lead, lot | int(site.wave.target_of(site.entries[i], output)));
  }
  return crew::least(crew::least(lead >> 32) == lead >> 32 ? int(lead) : NO_SLOT);
}

// Into the table's `ranks`, with -1 for those that the node lacks. Returns the highest.
__device__ int rank_categories(const Site& site, int64 key, int top) {
  const Wave& wave = site.wave;
  const Table& table = site.table;
  const int output = uniform(key, LEAD_OUTPUT) * wave.n_outputs;
  const int lead = wave.n_classes ? lead_class(site, key, output) : 0;
  crew::meet();
  for (int code = crew::rank(); code < N_CELLS; code += crew::size()) {
    table.weights[code] = table.sums[code] = 0, table.ranks[code] = -1;
  }
  crew::meet();
  site.for_rows([&](const Entry& entry, int code) {
    if (code == MISSING) return;
    add_wide(table.weights + code, entry.weight);
    if (!wave.n_classes)
      add_wide(table.sums + code, wave.amount_of(entry, output, site.scale_bits));
    else if (wave.target_of(entry, output) == lead) add_wide(table.sums + code, entry.weight);
  });
  crew::meet();
  float64* means = reinterpret_cast<float64*>(table.sums);
  for (int code = crew::rank(); code <= top; code += crew::size()) {
    const float64 sum = int64(table.sums[code]), weight = int64(table.weights[code]);
    const float64 drawn = uniform(key, FIRST_CATEGORY + code);
    const float64 mean = !weight ? infinity() : wave.is_random ? drawn : sum / weight;
    table.sums[code] = __double_as_longlong(mean);
  }
  crew::meet();
  int highest = 0;
  for (int code = crew::rank(); code <= top; code += crew::size()) {
    if (!table.weights[code]) continue;
    int rank = 0;
    for (int other = 0; other <= top; other++) {
      rank += (means[other] < means[code]) | (means[other] == means[code]) & (other < code);
    }
    table.ranks[code] = rank, highest = greater(highest, rank);
  }
  crew::meet();
  return crew::most(highest);
}

__device__ int draw_threshold(const float64* tops, Extent extent, int own, int64 key,
                              float64& threshold) {
  const float64 share = uniform(key, THRESHOLD);
  threshold = (1 - share) * tops[extent.lowest] + share * tops[extent.highest];
  if (TIER == FEW) {
    own = lesser(own, extent.highest - 1);
    return crew::most(tops[own] <= threshold ? own : extent.lowest);
  }
  for (int count = extent.highest - extent.lowest; count > 1; count -= count / 2) {
    if (tops[extent.lowest + count / 2] <= threshold) extent.lowest += count / 2;
  }
  return extent.lowest;
}

__device__ int rank_among_lanes(int own, int n_rows) {
  int rank = 0;
  for (int other = 0; other < n_rows; other++) rank += __shfl_sync(WHOLE_WARP, own, other) < own;
  return rank;
}

__device__ void write_set(const int32* ranks, int cut, bool missing_left, uint8* set) {
  int bits = 0;
  for (int bit = 0; bit < 8; bit++) {
    const int rank = ranks[8 * lane() + bit];
    bits |= (rank < 0 ? missing_left : rank <= cut) << bit;
  }
  set[lane()] = bits;
}

// Returns whether the column varies. Codes outside the window count as its ends. The crew's first
// warp keeps `best` and `best_gain`.
__device__ bool try_column(Site& site, int slot, int column, Window window, float64& best_gain,
                           Candidate& best) {
  const Wave& wave = site.wave;
  Extent extent = load_column(site, column);
  if (extent.highest - extent.lowest + extent.has_missing <= 0) return false;
  extent.lowest = greater(extent.lowest, window.first);
  extent.highest = lesser(extent.highest, window.last);
  const int64 key = mix(site.key, FIRST_COLUMN + column);
  const bool is_categorical = HAS_SETS && wave.is_categorical[column];
  auto ordered = [&](int code) {
    return is_categorical && code != MISSING ? site.table.ranks[code] : code;
  };
  float64 threshold = 0;
  int cut = extent.highest, own = TIER == FEW ? site.own_code : MISSING;
  if (is_categorical) {
    extent.lowest = 0, extent.highest = rank_categories(site, key, extent.highest);
    cut = uniform(key, THRESHOLD) * extent.highest, own = ordered(own);
  } else if (wave.is_random && extent.lowest < extent.highest) {
    cut = draw_threshold(wave.tops + column * wave.most_codes, extent, own, key, threshold);
  }
  const int span = extent.highest - extent.lowest + 1;
  const uint32 factor = TIER == FEW ? 0 : lesser((N_BINS - 1 << CODE_BITS) / span, 1 << CODE_BITS);
  const int own_bin = TIER == FEW && !wave.is_random ? rank_among_lanes(own, site.n_rows) : 0;

  int first_side = 0, last_side = extent.has_missing && span > 1;
  if (wave.is_random) first_side = last_side = last_side && uniform(key, MISSING_SIDE) < 0.5;
  for (int missing_left = first_side; missing_left <= last_side; missing_left++) {
    auto bin_of = [&](int code) -> int {
      code = ordered(code);
      if (wave.is_random) {  // Each side is spread over many cells, or all adds would collide.
        const bool goes_right = code == MISSING ? !missing_left : code > cut;
        return goes_right * (OWN_BINS / 2) + lane() / 2 * BINS_A_LANE;
      }
      if (code == MISSING) return missing_left ? 0 : OWN_BINS - 1;
      const int offset = lesser(greater(code - extent.lowest, 0), span - 1);
      return missing_left + (TIER == FEW ? own_bin : offset * factor >> CODE_BITS);
    };
    const Cut found = best_cut(site, bin_of, missing_left);
    if (!crew::is_first_warp() || !(found.gain > best_gain)) continue;
    const int last_bin = found.last_bin - missing_left;
    Window around = {};
    if (!wave.is_random && TIER == FEW) {
      cut = -warp_min(own_bin == last_bin ? -own : 0);
    } else if (!wave.is_random) {
      auto first_code = [&](int bin) -> int {
        return extent.lowest + lesser<int>(((bin << CODE_BITS) + factor - 1) / factor, span);
      };
      const int next_bin = next_occupied(site.table, found.last_bin) - missing_left;
      cut = first_code(last_bin + 1) - 1;
      if (span >= N_BINS) around = {first_code(last_bin), first_code(next_bin + 1) - 1};
    }
    const bool side = extent.has_missing ? missing_left : found.n_left > site.n_rows / 2;
    if (is_categorical) write_set(site.table.ranks, cut, side, best.set);
    best_gain = found.gain;
    if (lane() == 0) {
      best.threshold = threshold, best.slot = slot, best.column = column;
      best.cut = cut, best.missing_left = side, best.window = around;
    }
  }
  return true;
}

// Each of a node's crews keeps its codes in its own share of the spare entries.
__device__ Site site_of(const Wave& wave, const Node& node, int share, int n_channels) {
  extern __shared__ uint64 shared[];
  uint16* codes = reinterpret_cast<uint16*>(wave.spare + node.start) + int64(share) * node.n_rows;
  const int64 least_weight = wave.trees[node.tree].least_weight;
  const Table table(shared, n_channels);
  const Entry* entries = wave.entries + node.start;
  return {wave, entries, node.n_rows, node.scale_bits, node.key, least_weight, table, codes};
}

// For a regressor, before the search. One crew takes a node.
extern "C" __global__ void __launch_bounds__(MOST_THREADS)
scale_targets(const Wave wave, const Level level, const Queue queue) {
  if (crew::number() >= queue.n_nodes) return;
  Node& node = level.nodes[queue.nodes[crew::number()]];
  int bits = MAX_SCALE_BITS;
  for (uint32 i = crew::rank(); i < node.n_rows; i += crew::size()) {
    for (int output = 0; output < wave.n_outputs; output++) {
      bits = lesser(bits, wave.scale_bits(wave.entries[node.start + i], output));
    }
  }
  bits = crew::least(bits);
  if (crew::rank() == 0) node.scale_bits = bits;
}

extern "C" __global__ void __launch_bounds__(MOST_THREADS)
search(const Wave wave, const Level level, const Queue queue, int64 n_channels) {
  if (crew::number() >= queue.n_nodes * queue.n_crews) return;
  const uint32 n_crews = queue.n_crews, share = uint32(crew::number()) % n_crews;
  Node& node = level.nodes[queue.nodes[uint32(crew::number()) / n_crews]];
  Candidate& best = queue.candidates[crew::number()];
  Site site = site_of(wave, node, share, n_channels);
  float64 best_gain = -infinity();
  int first_slot = NO_SLOT, columns;
  if (is_pure(site)) {
    if (share == 0 && crew::rank() == 0) node.is_pure = true;
  } else {
    for (uint32 turn = 0, slot = share; slot < wave.n_columns; turn++, slot += n_crews) {
      if (slot >= wave.max_features && first_slot != NO_SLOT) break;
      if (turn % WARP == 0) {  // Each lane works out the column of one turn.
        const uint32 own = slot + lane() * n_crews;
        columns = own < wave.n_columns ? column_in(own, site.key, wave.n_columns) : 0;
      }
      const int column = __shfl_sync(WHOLE_WARP, columns, turn % WARP);
      const bool varies = try_column(site, slot, column, {0, MISSING}, best_gain, best);
      if (varies) first_slot = lesser<int>(first_slot, slot);
    }
  }
  if (crew::rank()) return;
  best.gain = best_gain;
  if (best_gain == -infinity()) best.slot = first_slot;
}

// One crew a node looks closer at its best cut.
extern "C" __global__ void __launch_bounds__(MOST_THREADS)
refine(const Wave wave, const Level level, const Queue queue, int64 n_channels) {
  if (TIER == FEW || crew::number() >= queue.n_nodes) return;
  Candidate& best = queue.best(crew::number(), wave.max_features);
  float64 gain = best.gain;
  if (gain == -infinity() || best.window.first >= best.window.last) return;
  Site site = site_of(wave, level.nodes[queue.nodes[crew::number()]], 0, n_channels);
  try_column(site, best.slot, best.column, best.window, gain, best);
  if (crew::rank() == 0) best.gain = gain;
}
