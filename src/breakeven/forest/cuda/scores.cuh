// The best cut between the bins of one column. The twin of cpu/scores.py. A crew fills histograms
// in shared memory, for a few channels at a time, and its first warp scores them.

constexpr int OWN_BINS = TIER == FEW ? FEW_ROWS : N_BINS, BINS_A_LANE = OWN_BINS / WARP;
constexpr int N_CELLS = HAS_SETS ? N_BINS : OWN_BINS;

struct Table {
  uint64 *weights, *sums;  // The second is [channel, cell].
  uint32* counts;
  int32* ranks;  // by category, with HAS_SETS
  int n_channels;

  __device__ Table(uint64* shared, int n_channels) : n_channels(n_channels) {
    weights = shared + crew::place_in_block() * (N_CELLS / 2) * (2 * n_channels + 3 + HAS_SETS);
    sums = weights + N_CELLS;
    counts = reinterpret_cast<uint32*>(sums + n_channels * N_CELLS);
    ranks = reinterpret_cast<int32*>(counts + N_CELLS);
  }
};

// The node that a crew searches.
struct Site {
  const Wave& wave;
  const Entry* entries;
  int n_rows, scale_bits;
  int64 key, least_weight;
  Table table;
  // The column's codes, which are gathered once. With FEW rows, each lane keeps its own.
  uint16* codes;
  int own_code;

  template <typename Visit>
  __device__ void for_rows(Visit visit) const {
    auto code_of = [&](uint32 place, const Entry&) {
      return TIER == FEW ? own_code : codes[place];
    };
    crew::for_rows(entries, n_rows, code_of, [&](uint32 place, const Entry& entry, int code) {
      if (place < n_rows) visit(entry, code);
    });
  }
};

struct Cut {
  float64 gain;
  int last_bin, n_left;
};

// A lane scores adjacent bins, which lie a warp apart so that no two lanes share a bank.
__device__ int cell_of(int bin) { return bin % BINS_A_LANE * WARP + bin / BINS_A_LANE; }

// The sum of the bins before this lane's, and of all.
template <typename T>
__device__ T sum_before(const T* cells, T& total) {
  T own = 0;
#pragma unroll
  for (int i = 0; i < BINS_A_LANE; i++) own += cells[i * WARP + lane()];
  T sum = own;
#pragma unroll
  for (int distance = 1; distance < WARP; distance *= 2) {
    const T lower = __shfl_up_sync(WHOLE_WARP, sum, distance);
    if (lane() >= distance) sum += lower;
  }
  total = __shfl_sync(WHOLE_WARP, sum, WARP - 1);
  return sum - own;
}

// For a crew's first warp, while the table holds the counts.
__device__ int next_occupied(const Table& table, int last_bin) {
  int next = OWN_BINS;
  for (int bin = last_bin + 1 + lane(); bin < OWN_BINS; bin += WARP) {
    if (table.counts[cell_of(bin)]) next = lesser(next, bin);
  }
  return warp_min(next);
}

__device__ float64 weighted_log(float64 total, float64 weight) {
  return total * portable_log(greater(total, 1.0) / weight);
}

struct Scores {
  float64 sums[BINS_A_LANE], weight;
  uint32 allowed, rows_before;  // The first has a bit for each of the lane's cuts.

  // Leaves the weight on each cut's left in the table, as float64.
  __device__ void begin(const Site& site, int first_bin) {
    const Table& table = site.table;
    uint32 n_rows;
    uint64 total, left = sum_before(table.weights, total);
    uint32 count = rows_before = sum_before(table.counts, n_rows);
    const uint32 least_rows = site.wave.least_leaf_rows;
    weight = int64(total), allowed = 0;
#pragma unroll
    for (int i = 0; i < BINS_A_LANE; i++) {
      const int cell = i * WARP + lane(), bin = lane() * BINS_A_LANE + i;
      count += table.counts[cell], left += table.weights[cell];
      const bool is_cut =
          site.wave.is_random ? bin == OWN_BINS / 2 - 1 : table.counts[cell] && bin >= first_bin;
      const bool has_rows = (count >= least_rows) & (n_rows - count >= least_rows);
      const bool has_weight = int64(lesser(left, total - left)) >= site.least_weight;
      allowed |= (is_cut & has_rows & has_weight) << i, sums[i] = 0;
      table.weights[cell] = __double_as_longlong(float64(int64(left)));
    }
  }

  __device__ void add(const Site& site, const uint64* cells) {
    uint64 whole, running = sum_before(cells, whole);
    if (!whole && (TAKES_LOGS || site.wave.n_classes)) return;  // Signed amounts may cancel.
    const float64 total = int64(whole);
    const float64 shared = TAKES_LOGS ? weighted_log(total, weight) : total / weight;
#pragma unroll
    for (int i = 0; i < BINS_A_LANE; i++) {
      running += cells[i * WARP + lane()];
      if (!(allowed >> i & 1)) continue;
      const float64 left = int64(running), right = total - left, own = left_weight(site, i);
      if (TAKES_LOGS) {
        const float64 term = weighted_log(left, own) + weighted_log(right, weight - own) - shared;
        sums[i] += !site.wave.n_classes && (left == 0 || right == 0) ? -infinity() : term;
      } else {
        const float64 excess = left - shared * own;
        sums[i] += excess * excess;
      }
    }
  }

  __device__ Cut best(const Site& site) const {
    Cut cut = {-infinity(), 0, 0};
    int count = rows_before;
#pragma unroll
    for (int i = 0; i < BINS_A_LANE; i++) {
      count += site.table.counts[i * WARP + lane()];
      if (!(allowed >> i & 1)) continue;
      const float64 own = left_weight(site, i);
      const float64 gain = TAKES_LOGS ? sums[i] : sums[i] * weight / (own * (weight - own));
      if (gain > cut.gain) cut = {gain, lane() * BINS_A_LANE + i, count};
    }
    float64 most = cut.gain;
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
      most = greater(most, __shfl_xor_sync(WHOLE_WARP, most, distance));
    }
    const int winner = __ffs(__ballot_sync(WHOLE_WARP, cut.gain == most)) - 1;
    auto get = [=](int value) { return __shfl_sync(WHOLE_WARP, value, winner); };
    return {most, get(cut.last_bin), get(cut.n_left)};
  }

  __device__ static float64 left_weight(const Site& site, int i) {
    return __longlong_as_double(site.table.weights[i * WARP + lane()]);
  }
};

// For one output, the channels from `first` on. Returns the next class that the node has.
template <typename BinOf>
__device__ int fill(const Site& site, BinOf bin_of, int output, int first, bool is_new) {
  const Wave& wave = site.wave;
  const Table& table = site.table;
  crew::meet();
  for (int cell = crew::rank(); cell < OWN_BINS; cell += crew::size()) {
    if (is_new) table.counts[cell] = 0, table.weights[cell] = 0;
    for (int i = 0; i < table.n_channels; i++) table.sums[i * N_CELLS + cell] = 0;
  }
  crew::meet();
  int next = NO_SLOT;
  site.for_rows([&](const Entry& entry, int code) {
    const int cell = cell_of(bin_of(code));
    const int place = wave.n_classes ? int(wave.target_of(entry, output)) - first : 0;
    if (is_new) atomicAdd(table.counts + cell, 1u), add_wide(table.weights + cell, entry.weight);
    if (place >= table.n_channels) {
      next = lesser(next, first + place);
    } else if (place >= 0) {
      const uint64 amount =
          wave.n_classes ? entry.weight : wave.amount_of(entry, output, site.scale_bits);
      add_wide(table.sums + place * N_CELLS + cell, amount);
    }
  });
  crew::meet();
  return crew::least(next);
}

// Only the crew's first warp gets the result.
template <typename BinOf>
__device__ Cut best_cut(const Site& site, BinOf bin_of, int first_bin) {
  Scores scores;
  bool is_new = true;
  for (int output = 0; output < site.wave.n_outputs; output++) {
    for (int first = site.wave.first_channel; first != NO_SLOT; is_new = false) {
      first = fill(site, bin_of, output, first, is_new);
      if (!crew::is_first_warp()) continue;
      if (is_new) scores.begin(site, first_bin);
      for (int i = 0; i < site.table.n_channels; i++)
        scores.add(site, site.table.sums + i * N_CELLS);
    }
  }
  return crew::is_first_warp() ? scores.best(site) : Cut{};
}
