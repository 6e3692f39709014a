// The values of a leaf, and the arrays that they are written to. The twin of cpu/values.py.

#include "forest/cuda/batch.cuh"

constexpr int THREADS = 128;
constexpr float64 IMPURITY_SCALE = 1ll << 56;

struct Output : TreeArrays {
  // Where each tree starts in the forest, as [tree, (nodes, values, set words)]. The arrays hold
  // only this batch, so they begin at the offsets of its first tree.
  const int64* offsets;

  __device__ void put_value(int64 index, int channel, float64 value, bool last) const {
    values[index] = value, outputs[index] = channel, is_last[index] = last;
  }
};

// A leaf's samples, which a whole warp reads together. Every lane must call each method.
struct Leaf {
  const Batch& batch;
  const TreeSample* samples;
  int n_samples;

  __device__ int64 total_weight() const {
    int64 weight = 0;
    for (uint32 i = lane(); i < n_samples; i += WARP) weight += samples[i].weight;
    return warp_sum(weight);
  }

  // Calls `visit(channel, weight)` for 32 classes at a time, one in each lane.
  template <typename Visit>
  __device__ void sum_classes(int output, Visit visit) const {
    __shared__ uint64 block_weights[THREADS];
    uint64* weights = block_weights + threadIdx.x - lane();
    for (int first = 0; first != NOT_FOUND;) {
      int next = NOT_FOUND;
      weights[lane()] = 0;
      __syncwarp();
      for (uint32 i = lane(); i < n_samples; i += WARP) {
        const int offset = int(batch.target_of(samples[i], output)) - first;
        if (offset >= WARP) next = lesser(next, first + offset);
        else if (offset >= 0) atomic_add_64(weights + offset, samples[i].weight);
      }
      __syncwarp();
      visit(first + lane(), int64(weights[lane()]));
      first = warp_min(next);
    }
  }

  // The weighted median, by bisection. An even division gives the midpoint.
  __device__ float64 median_of(int output, int64 weight) const {
    float64 low = infinity(), high = -infinity();
    for (uint32 i = lane(); i < n_samples; i += WARP) {
      const float64 y = batch.target_of(samples[i], output);
      low = lesser(low, y), high = greater(high, y);
    }
    for (low = -warp_max(-low), high = warp_max(high); low < high;) {
      float64 pivot = low / 2 + high / 2, below = low, above = high;
      if (pivot < low || pivot >= high) pivot = low;
      int64 weight_below = 0;
      for (uint32 i = lane(); i < n_samples; i += WARP) {
        const float64 y = batch.target_of(samples[i], output);
        if (y <= pivot) below = greater(below, y), weight_below += samples[i].weight;
        else above = lesser(above, y);
      }
      below = warp_max(below), above = -warp_max(-above), weight_below = warp_sum(weight_below);
      if (2 * weight_below == weight) return below / 2 + above / 2;
      if (2 * weight_below > weight) high = below;
      else low = above;
    }
    return low;
  }

  // The mean or the median. For two classes, the mean is the fraction of the second.
  __device__ float64 value_of(int output, float64 weight) const {
    if (batch.takes_medians) return median_of(output, weight);
    const float64 first = batch.target_of(samples[0], output);
    int bits = MAX_SCALE_BITS;
    for (uint32 i = lane(); i < n_samples; i += WARP) {
      bits = lesser(bits, batch.scale_bits_of(samples[i], output));
    }
    bits = warp_min(bits);
    int64 sum = 0;
    bool varies = false;
    for (uint32 i = lane(); i < n_samples; i += WARP) {
      sum += batch.amount_of(samples[i], output, bits);
      varies |= batch.target_of(samples[i], output) != first;
    }
    const float64 mean = batch.origins[output] + warp_sum(sum) / weight / power_of_two(bits);
    return __ballot_sync(WHOLE_WARP, varies) ? mean : first;
  }

  // The variance, the mean absolute error, or half the Poisson deviance. Terms are summed as
  // integers, as on the CPU.
  __device__ float64 impurity_of(int output, float64 weight, float64 value) const {
    const bool is_squared = !batch.takes_logs && !batch.takes_medians;
    float64 spread = 0;
    for (uint32 i = lane(); i < n_samples; i += WARP) {
      spread = greater(spread, fabs(batch.target_of(samples[i], output) - value));
    }
    spread = warp_max(spread);
    if (spread == 0) return 0;
    int64 total = 0;
    for (uint32 i = lane(); i < n_samples; i += WARP) {
      const float64 y = batch.target_of(samples[i], output);
      float64 term = (y - value) / spread;
      if (is_squared) {
        term *= term;
      } else if (batch.takes_logs && y > 0 && value > 0) {
        term = y / spread * portable_log(y / value) - term;
      } else {
        term = fabs(term);
      }
      total += int64(rint(samples[i].weight / weight * term * IMPURITY_SCALE));
    }
    total = greater(warp_sum(total), 0ll);
    return total / IMPURITY_SCALE * spread * (is_squared ? spread : 1);
  }

  // Writes the values or class fractions from index `end` on. Returns a regressor's impurity.
  __device__ float64 write_values(float64 weight, int64 end, const Output& out) const {
    float64 impurity = 0;
    for (int output = 0; output < batch.n_outputs; output++) {
      if (batch.n_classes) {
        sum_classes(output, [&](int channel, int64 class_weight) {
          const uint32 present = __ballot_sync(WHOLE_WARP, class_weight > 0);
          const int64 index = end + __popc(present & (1u << lane()) - 1);
          if (class_weight) out.put_value(index, channel, class_weight / weight, false);
          end += __popc(present);
        });
        continue;
      }
      const float64 value = value_of(output, weight);
      if (lane() == 0) out.put_value(end, output, value, false);
      impurity += impurity_of(output, weight, value);
      end++;
    }
    __syncwarp();
    if (lane() == 0) out.is_last[end - 1] = true;
    return impurity / batch.n_outputs;
  }
};
