// The twin of cpu/splits.py. A warp takes one column of a fresh node, and a lane eight bins of it.

#include "boosting/cuda/layout.cuh"
#include "boosting/cuda/scoring.cuh"

constexpr int OWN = N_BINS / WARP;
constexpr float64 CATEGORY_SUPPORT = 10;

__device__ Sums from_lane(Sums sums, int lane) {
  return {__shfl_sync(WHOLE_WARP, sums.gradient, lane), __shfl_sync(WHOLE_WARP, sums.mass, lane)};
}

// The sum over this lane and those below it.
__device__ Sums warp_prefix(Sums sums) {
#pragma unroll
  for (int distance = 1; distance < WARP; distance *= 2) {
    const Sums below = {__shfl_up_sync(WHOLE_WARP, sums.gradient, distance),
                        __shfl_up_sync(WHOLE_WARP, sums.mass, distance)};
    if (threadIdx.x % WARP >= distance) sums = sums + below;
  }
  return sums;
}

struct Choice {
  Entry entry = {-infinity(), 0};
  Sums left = {};
  int bin = 0;
  uint32 own_codes = 0;  // A bit for each of the lane's bins that goes left.

  __device__ void consider(Entry other, Sums its_left) {
    if (other.beats(entry)) entry = other, left = its_left;
  }

  // Every lane gets the warp's best.
  __device__ void settle() {
    const Entry best = warp_best(entry);
    const uint32 winners = __ballot_sync(WHOLE_WARP, !best.beats(entry));
    entry = best, left = from_lane(left, __ffs(winners) - 1);
  }
};

__device__ Choice scan_numbers(const Rules& rules, const Terms& terms, const Sums (&bins)[OWN],
                               int n_bins, Sums below, Sums missing, float64 direction) {
  const int first = threadIdx.x % WARP * OWN;
  Choice choice;
  for (int missing_left = 0; missing_left <= (missing.mass > 0); missing_left++) {
    Sums left = missing_left ? below + missing : below;
#pragma unroll
    for (int i = 0; i < OWN; i++) {
      left = left + bins[i];
      if (first + i >= n_bins) break;
      choice.consider(
          {terms.split_score(rules, left, direction), missing_left * N_BINS + first + i}, left);
    }
  }
  choice.settle();
  choice.bin = choice.entry.place % N_BINS;
  choice.own_codes = (1 << lesser(greater(choice.bin + 1 - first, 0), OWN)) - 1;
  if (first + OWN == N_BINS && choice.entry.place >= N_BINS) choice.own_codes |= 1 << OWN - 1;
  return choice;
}

// Nothing is sorted. Each category is shown to all lanes, and counted by those that it precedes.
__device__ Choice scan_categories(const Rules& rules, const Terms& terms, const Sums (&bins)[OWN],
                                  float64 hessian_scale) {
  const int first = threadIdx.x % WARP * OWN;
  bool is_used[OWN];
  float64 ratios[OWN];
#pragma unroll
  for (int i = 0; i < OWN; i++) {
    const float64 hessian = rules.hessian(bins[i]);
    is_used[i] = hessian > 0 && hessian * rules.count(terms.whole) >=
                                    CATEGORY_SUPPORT * rules.hessian(terms.whole);
    ratios[i] = bins[i].gradient / (hessian + CATEGORY_SUPPORT * hessian_scale);
  }
  int n_used = 0, ranks[OWN] = {};
  Sums all_used = {}, before[OWN] = {};
#pragma unroll
  for (int j = 0; j < OWN; j++) {
    for (uint32 lanes = __ballot_sync(WHOLE_WARP, is_used[j]); lanes; lanes &= lanes - 1) {
      const int lane = __ffs(lanes) - 1;
      const Entry shown = {-__shfl_sync(WHOLE_WARP, ratios[j], lane), lane * OWN + j};
      const Sums sums = from_lane(bins[j], lane);
      n_used++, all_used = all_used + sums;
#pragma unroll
      for (int i = 0; i < OWN; i++) {
        if (shown.beats({-ratios[i], first + i})) ranks[i]++, before[i] = before[i] + sums;
      }
    }
  }

  Choice choice;
  const int half = (n_used + 1) / 2;
#pragma unroll
  for (int i = 0; i < OWN; i++) {
    const int from_top = n_used - 1 - ranks[i];
    const bool is_low = ranks[i] < half;
    if (!is_used[i] || n_used < 2 || !(is_low || from_top < half - 1)) continue;
    const Sums left = is_low ? before[i] + bins[i] : all_used - before[i];
    choice.consider({terms.split_score(rules, left, 0), is_low ? ranks[i] : N_BINS + from_top},
                    left);
  }
  choice.settle();
  const int place = choice.entry.place;
#pragma unroll
  for (int i = 0; i < OWN; i++) {
    const int taken = place < N_BINS ? ranks[i] : N_BINS + n_used - 1 - ranks[i];
    choice.own_codes |= (is_used[i] && taken <= place) << i;
  }
  return choice;
}

__device__ void search(const Fit& fit, const Tree& tree, int fresh, int column, int n_bins) {
  const Rules& rules = fit.rules;
  const int which = blockIdx.z, lane = threadIdx.x % WARP, index = tree.growth->first_fresh + fresh;
  Node& node = tree.nodes[index];
  if (!node.is_searched) return;
  const int first = lane * OWN;
  Cell* cells = fit.cells(which, node.slot, column) + first * GROUP;
  const auto read = [=](const Cell* from, int i) {
    return has_bin(n_bins, first + i) ? Cell(from[i * GROUP]).sums : Sums{};
  };
  Sums bins[OWN], own = {};
#pragma unroll
  for (int i = 0; i < OWN; i++) bins[i] = read(cells, i);
  if (!node.is_built) {
    const int sibling = index % 2 ? index + 1 : index - 1;
    const Cell* others = fit.cells(which, tree.nodes[sibling].slot, column) + first * GROUP;
#pragma unroll
    for (int i = 0; i < OWN; i++) bins[i] = bins[i] - read(others, i);
#pragma unroll
    for (int i = 0; i < OWN; i++) {
      if (has_bin(n_bins, first + i)) cells[i * GROUP] = {bins[i]};
    }
  }
#pragma unroll
  for (int i = 0; i < OWN; i++) own = own + bins[i];
  const Sums prefix = warp_prefix(own), whole = from_lane(prefix, WARP - 1);
  const Sums missing = from_lane(bins[OWN - 1], WARP - 1);
  if (index == 0 && column == 0 && lane == 0) node.sums = whole;

  const Terms terms(rules, *tree.growth, node, whole);
  const int64 place = fit.by_column(which, fresh) + column;
  Choice choice;
  if (!rules.limits_columns || fit.state.is_allowed[place]) {
    choice = fit.data.is_categorical[column]
                 ? scan_categories(rules, terms, bins, tree.growth->hessian_scale)
                 : scan_numbers(rules, terms, bins, n_bins, prefix - own, missing,
                                fit.data.directions[column]);
  }
  if (lane == WARP - 1 && !missing.mass) {
    const int missing_bin = fit.data.missing_bins[column];
    const bool is_larger = 2ll * rules.count(choice.left) > rules.count(whole);
    const bool goes_left = missing_bin == LARGER_SIDE ? is_larger : missing_bin <= choice.bin;
    choice.own_codes |= goes_left << OWN - 1;
  }
  Split& candidate = fit.state.candidates[place];
  candidate.left_codes.bytes[lane] = choice.own_codes;
  if (lane == 0) {
    candidate.gain = choice.entry.score, candidate.left = choice.left;
    candidate.column = column, candidate.bin = choice.bin;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, 2) find_splits(Fit fit) {
  const Tree tree = fit.tree(blockIdx.z);
  const int column = blockIdx.x * GROUP + threadIdx.x / WARP;
  const int n_fresh = tree.growth->n_nodes - tree.growth->first_fresh;
  if (column >= fit.rules.n_columns) return;
  const int n_bins = fit.data.n_bins[column];
  for (int fresh = blockIdx.y; fresh < n_fresh; fresh += gridDim.y)
    search(fit, tree, fresh, column, n_bins);
}
