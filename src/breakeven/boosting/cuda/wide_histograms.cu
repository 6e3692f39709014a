// Sums the pending nodes' rows into histograms, from two-byte bin indices. A stripe is one group.
//
// The table in shared memory is as large as that of histograms.cu, whose TABLE_WIDTH it takes, but
// has fewer columns and more bins. Rows in yet higher bins go straight to the histogram, where so
// many bins leave little contention.

#include "boosting/cuda/histograms.cuh"

constexpr int PLANE = N_BINS * TABLE_WIDTH, TABLE_BINS = PLANE / GROUP_WIDTH;

// A row's bin indices in one group. The alignment lets one instruction load them.
struct __align__(16) GroupBins {
  uint64 low, high;

  __device__ int operator[](int column) const {
    return (column < 4 ? low : high) >> column % 4 * 16 & 0xffff;
  }
};

__device__ void add_row(const Task& task, int64 row, int32* table) {
  const GroupBins bins = reinterpret_cast<const GroupBins*>(task.binned)[row];
  const GradientPair pair = task.gradients[row];
  const float32 gradient = rintf(pair.gradient * task.gradient_scale);
  const float32 hessian = ceilf(pair.hessian * task.hessian_scale);
  const bool is_outlier = greater(fabsf(gradient), hessian) > 1 << QUANTIZED_BITS;
#pragma unroll
  for (int turn = 0; turn < GROUP_WIDTH; turn++) {
    // Neighbouring lanes take different columns, and so different banks.
    const int column = threadIdx.x % GROUP_WIDTH ^ turn, bin = bins[column];
    if (column >= task.n_columns) continue;
    if (is_outlier || bin >= TABLE_BINS) {
      uint64* words = task.bin_words(bin, column);
      atomicAdd(words, uint64(int64(gradient)));
      atomicAdd(words + 1, uint64(int64(hessian) << task.count_bits) + 1);
    } else {
      int32* entry = table + bin * GROUP_WIDTH + column;
      atomicAdd(entry, int32(gradient));
      atomicAdd(entry + PLANE, int32(hessian));
      atomicAdd(entry + 2 * PLANE, 1);
    }
  }
}

// Moves to the histogram those entries of the table that have a sum of at least `threshold`.
__device__ void spill(const Task& task, int32* table, int threshold) {
  for (int i = threadIdx.x; i < PLANE; i += HISTOGRAM_THREADS) {
    const int64 gradient = table[i], hessian = table[PLANE + i], count = table[2 * PLANE + i];
    if (!count || greater(greater(gradient, -gradient), hessian) < threshold) continue;
    uint64* words = task.bin_words(i / GROUP_WIDTH, i % GROUP_WIDTH);
    atomicAdd(words, uint64(gradient));
    atomicAdd(words + 1, uint64((hessian << task.count_bits) + count));
    table[i] = table[PLANE + i] = table[2 * PLANE + i] = 0;
  }
}

extern "C" __global__ void __launch_bounds__(HISTOGRAM_THREADS, 2)
    build_wide_histograms(Fit fit, int64 n_parts) {
  extern __shared__ int32 table[];
  for_each_task(fit, n_parts, table, 3 * PLANE, [&](const Task& task, int64 start, int64 stop) {
    for (; start < stop; start += ROWS_BETWEEN_SPILLS) {
      const int64 end = lesser<int64>(start + ROWS_BETWEEN_SPILLS, stop);
      for (int64 i = start + threadIdx.x; i < end; i += HISTOGRAM_THREADS) {
        add_row(task, task.rows[i], table);
      }
      __syncthreads();
      spill(task, table, end < stop ? FULL : 0);
      __syncthreads();
    }
  });
}
