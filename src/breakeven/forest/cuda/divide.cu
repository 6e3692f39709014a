// A crew makes one node a fork, if its best candidate gains enough. The twin of cpu/growth.py.

#include "forest/cuda/layout.cuh"
#include "forest/cuda/members.cuh"
#include "forest/cuda/scores.cuh"

__device__ float64 threshold_of(const Wave& wave, const Candidate& best, int below, int above) {
  if (above == MISSING) return infinity();
  const float64* tops = wave.tops + best.column * wave.most_codes;
  const float64* edges = wave.edges + best.column * wave.most_codes;
  const float64 wanted = wave.is_random ? best.threshold : tops[below] / 2 + tops[above] / 2;
  if (wave.is_exact[best.column]) {
    return tops[below] <= wanted && wanted < tops[above] ? wanted : tops[below];
  }
  return clamp(wanted, edges[below], edges[above - 1]);
}

extern "C" __global__ void __launch_bounds__(MOST_THREADS)
divide(const Wave wave, const Level level, const Queue queue) {
  __shared__ int32 all_counts[MOST_THREADS / WARP][2];
  if (crew::number() >= queue.n_nodes) return;
  const int index = queue.nodes[crew::number()];
  Node& node = level.nodes[index];
  const Candidate& best = queue.best(crew::number(), wave.max_features);
  if (best.gain == -infinity()) return;
  const float64 ratio = wave.n_classes ? 1 : wave.scale * power_of_two(-node.scale_bits);
  const float64 gain = best.gain * ratio * (wave.takes_logs ? 1 : ratio);
  if (gain < wave.trees[node.tree].least_gain) return;

  // Sums are exact, so the order of the rows on each side does not matter.
  Entry *entries = wave.entries + node.start,
        *out = TIER == FEW ? entries : wave.spare + node.start;
  const int n_rows = node.n_rows, cut = best.cut, missing_left = best.missing_left;
  const bool is_categorical = HAS_SETS && wave.is_categorical[best.column];
  int32* counts = all_counts[crew::place_in_block()];
  if (crew::rank() < 2) counts[crew::rank()] = 0;
  crew::meet();
  int below = 0, above = MISSING;
  crew::gather(wave, entries, n_rows, best.column, [&](uint32 place, const Entry& entry, int code) {
    const bool is_real = place < n_rows;
    if (code <= cut) below = greater(below, code);
    else above = lesser(above, code);
    const bool goes_left = code == MISSING  ? missing_left
                           : is_categorical ? best.set[code / 8] >> code % 8 & 1
                                            : code <= cut;
    const int left = claim(counts, is_real && goes_left);
    const int right = claim(counts + 1, is_real && !goes_left);
    if (is_real) out[goes_left ? left : n_rows - 1 - right] = entry;
  });
  crew::meet();
  if (TIER != FEW) {
#pragma unroll 4
    for (uint32 i = crew::rank(); i < n_rows; i += crew::size()) entries[i] = out[i];
  }
  below = crew::most(below), above = crew::least(above);
  if (is_categorical && crew::rank() < SET_WORDS) {
    const uint32* words = reinterpret_cast<const uint32*>(best.set);
    level.sets[int64(index) * SET_WORDS + crew::rank()] = words[crew::rank()];
  }
  if (crew::rank()) return;
  node.n_left = counts[0], node.column = best.column, node.missing_left = missing_left;
  node.gain = gain;
  node.threshold = is_categorical ? 0 : threshold_of(wave, best, below, above);
}
