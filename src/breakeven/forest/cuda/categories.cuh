// Categorical splits. The twin of cpu/categories.py, which explains the method.

#include "forest/cuda/criterion.cuh"

// The class of a random sample: the one with the lowest hash, whatever the samples' order.
__device__ int draw_class(const Splitter& splitter, int64 key, int output) {
  int64 chosen = ~0ull >> 1;
  for (uint32 i = group::thread(); i < splitter.n_samples; i += group::size()) {
    const int64 row_hash = mix(mix(key, CLASS_DRAW), splitter.samples[i].row) & 0x7FFFFFFF00000000;
    chosen = lesser(chosen, row_hash | int(splitter.batch.target_of(splitter.samples[i], output)));
  }
  return group::minimum(group::minimum(chosen >> 32) == chosen >> 32 ? int(chosen) : NOT_FOUND);
}

// The factor that shrinks the gain. Every thread sums over the categories in the CPU's order.
template <typename AmountOf>
__device__ float64 shrinkage_of(const Splitter& splitter, const float64* means, int max_category,
                                int n_present, AmountOf amount_of) {
  uint64* weights = splitter.histogram.weights;
  float64 weight = 0, total = 0, between = 0;
  for (int i = 0; i <= max_category; i++) {
    if (weights[i]) weight += int64(weights[i]), total += int64(weights[i]) * means[i];
  }
  const float64 mean = total / weight;
  for (int i = 0; i <= max_category; i++) {
    if (weights[i]) between += int64(weights[i]) * ((means[i] - mean) * (means[i] - mean));
  }
  const float64 factor = (n_present - 1) / (weight * between + 1);
  int64 by_chance = 0;
  splitter.for_samples([&](const TreeSample& sample, int category) {
    const float64 excess = amount_of(sample) - mean * sample.weight;
    if (category == MISSING) return;
    by_chance += int64(lesser(excess * excess * factor, 1.0) * SHRINKAGE_UNITS);
  });
  uint64* sum = weights + N_BINS - 1;  // No category has this cell, so it is still 0.
  atomic_add_64(sum, by_chance);
  group::sync();
  const int64 units = greater<int64>(SHRINKAGE_UNITS - int64(*sum), MIN_SHRINKAGE_UNITS);
  return float64(units) / SHRINKAGE_UNITS;
}

// Writes each category's position in the order to `category_order`, or -1 if the node lacks it.
// Returns the highest position.
__device__ int order_categories(const Splitter& splitter, int64 key, int max_category,
                                float64& shrinkage) {
  const Batch& batch = splitter.batch;
  uint64 *weights = splitter.histogram.weights, *sums = splitter.histogram.sums;
  int32* order = splitter.histogram.category_order;
  const int output = uniform(key, OUTPUT_DRAW) * batch.n_outputs;
  const int chosen_class = batch.n_classes ? draw_class(splitter, key, output) : 0;
  group::sync();
  for (int category = group::thread(); category < N_CELLS; category += group::size()) {
    weights[category] = sums[category] = 0, order[category] = -1;
  }
  group::sync();
  auto amount_of = [&](const TreeSample& sample) -> int64 {
    if (!batch.n_classes) return batch.amount_of(sample, output, splitter.scale_bits);
    return batch.target_of(sample, output) == chosen_class ? sample.weight : 0;
  };
  splitter.for_samples([&](const TreeSample& sample, int category) {
    if (category == MISSING) return;
    atomic_add_64(weights + category, sample.weight);
    if (const int64 amount = amount_of(sample)) atomic_add_64(sums + category, amount);
  });
  group::sync();
  const float64* means = reinterpret_cast<float64*>(sums);  // They replace the sums.
  for (int category = group::thread(); category <= max_category; category += group::size()) {
    const float64 sum = int64(sums[category]), weight = int64(weights[category]);
    const float64 drawn = uniform(key, CATEGORY_DRAW + category);
    const float64 mean = !weight ? infinity() : batch.random_splits ? drawn : sum / weight;
    sums[category] = __double_as_longlong(mean);
  }
  group::sync();
  int max_position = 0;
  for (int i = group::thread(); i <= max_category; i += group::size()) {
    if (!weights[i]) continue;
    int position = 0;
    for (int other = 0; other <= max_category; other++) {
      position += (means[other] < means[i]) | (means[other] == means[i]) & (other < i);
    }
    order[i] = position, max_position = greater(max_position, position);
  }
  group::sync();
  max_position = group::maximum(max_position);
  if (max_position >= MAX_UNSHRUNK_CATEGORIES && !batch.random_splits) {
    shrinkage = shrinkage_of(splitter, means, max_category, max_position + 1, amount_of);
  }
  return max_position;
}

// Marks the categories that go left. Each lane of one warp writes a byte.
__device__ void write_bitset(const int32* order, int cut, bool missing_left, uint8* bitset) {
  int bits = 0;
  for (int bit = 0; bit < 8; bit++) {
    const int position = order[8 * lane() + bit];
    bits |= (position < 0 ? missing_left : position <= cut) << bit;
  }
  bitset[lane()] = bits;
}
