// Sums the pending nodes' rows into histograms. The macro TABLE_WIDTH is 16 or 32.
//
// A block takes a part of the rows in one stripe of columns, and sums them in shared memory, whose
// fast atomics are 32 bits wide. So its table has three planes, for gradient, hessian and count,
// each [bin][column]. A thread takes a row, and at turn t adds to column `lane ^ t`: whatever the
// bins are, no two lanes share a bank.

#include "boosting/cuda/histograms.cuh"

constexpr int PLANE = N_BINS * TABLE_WIDTH, ROWS_IN_FLIGHT = 2;

// The alignment lets one instruction load all N words.
template <int N>
struct __align__(4 * N) Words {
  uint32 at[N];
};

// The first SPAN bin indices of a row's stripe. If SPAN is less than TABLE_WIDTH, the table holds
// several copies of each column, which `spill` adds up.
template <int SPAN>
struct RowBins {
  static constexpr int N_WORDS = SPAN / 4, PER_LOAD = N_WORDS < 4 ? N_WORDS : 4;
  Words<PER_LOAD> loads[N_WORDS / PER_LOAD];

  __device__ void load(const uint8* row, int lane) {
#pragma unroll
    for (int i = 0; i < N_WORDS / PER_LOAD; i++) {
      loads[i] = reinterpret_cast<const Words<PER_LOAD>*>(row)[i ^ lane % SPAN / 16];
    }
  }

  // Registers cannot be indexed by a variable, so each lane sorts its words in the order of turns.
  __device__ void sort(int lane) {
#pragma unroll
    for (Words<PER_LOAD>& words : loads) {
#pragma unroll
      for (int bit = 1; bit < PER_LOAD; bit *= 2) {
        const Words<PER_LOAD> old = words;
#pragma unroll
        for (int i = 0; i < PER_LOAD; i++) {
          words.at[i] = lane / 4 & bit ? old.at[i ^ bit] : old.at[i];
        }
      }
    }
  }

  __device__ uint32 at(int turn, int lane) const {
    return __byte_perm(loads[turn / 16].at[turn / 4 % PER_LOAD], 0, 0x4440 | (lane ^ turn) % 4);
  }
};

struct Quantized {
  float32 gradient, hessian;

  __device__ Quantized(const Task& task, GradientPair pair)
      : gradient(rintf(pair.gradient * task.gradient_scale)),
        hessian(ceilf(pair.hessian * task.hessian_scale)) {}

  __device__ bool is_outlier() const {
    return greater(fabsf(gradient), hessian) > 1 << QUANTIZED_BITS;
  }
};

// Adds those of the thread's rows that are too large for the table straight to the histogram.
__device__ void add_outliers(const Task& task, int64 start, int n_rows) {
  for (int i = threadIdx.x; i < n_rows; i += HISTOGRAM_THREADS) {
    const int64 row = task.rows[start + i];
    const Quantized values(task, task.gradients[row]);
    for (int column = 0; values.is_outlier() && column < task.n_columns; column++) {
      uint64* entry = task.bin_words(task.binned[row * task.stripe_width + column], column);
      atomicAdd(entry, uint64(int64(values.gradient)));
      atomicAdd(entry + 1, uint64(int64(values.hessian) << task.count_bits) + 1);
    }
  }
}

// Returns whether the thread has left out any outlier.
template <int SPAN>
__device__ bool add_rows(const Task& task, int64 start, int n_rows, int32* table) {
  bool has_outlier = false;
  const int lane = threadIdx.x % WARP;
  for (int first = threadIdx.x; first < n_rows; first += ROWS_IN_FLIGHT * HISTOGRAM_THREADS) {
    int64 rows[ROWS_IN_FLIGHT];
    RowBins<SPAN> bins[ROWS_IN_FLIGHT];
    GradientPair gradients[ROWS_IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < ROWS_IN_FLIGHT; i++) {
      rows[i] = task.rows[start + lesser(first + i * HISTOGRAM_THREADS, n_rows - 1)];
    }
#pragma unroll
    for (int i = 0; i < ROWS_IN_FLIGHT; i++) {
      bins[i].load(task.binned + rows[i] * task.stripe_width, lane);
      gradients[i] = task.gradients[rows[i]];
    }
#pragma unroll
    for (int i = 0; i < ROWS_IN_FLIGHT; i++) {
      if (first + i * HISTOGRAM_THREADS >= n_rows) break;
      const Quantized values(task, gradients[i]);
      if (values.is_outlier()) {
        has_outlier = true;
        continue;
      }
      bins[i].sort(lane);
#pragma unroll
      for (int turn = 0; turn < SPAN; turn++) {
        int32* entry = table + bins[i].at(turn, lane) * TABLE_WIDTH + (lane % TABLE_WIDTH ^ turn);
        atomicAdd(entry, int32(values.gradient));
        atomicAdd(entry + PLANE, int32(values.hessian));
        atomicAdd(entry + 2 * PLANE, 1);
      }
    }
  }
  return has_outlier;
}

// Moves the whole table to the histogram, in place of what that held.
template <int SPAN>
__device__ void store(const Task& task, int32* table) {
  const int column = threadIdx.x % SPAN;
  const int n_bins = column < task.n_columns ? task.n_bins[column] : 0;
#pragma unroll 4
  for (int bin = threadIdx.x / SPAN; bin < N_BINS; bin += HISTOGRAM_THREADS / SPAN) {
    GradientSums sums = {};
#pragma unroll
    for (int copy = 0; copy < TABLE_WIDTH; copy += SPAN) {
      int32* entry = table + bin * TABLE_WIDTH + copy + column;
      sums.gradient += entry[0];
      sums.hessian_count += (int64(entry[PLANE]) << task.count_bits) + entry[2 * PLANE];
      entry[0] = entry[PLANE] = entry[2 * PLANE] = 0;
    }
    if (n_bins && has_bin(n_bins, bin)) {
      *reinterpret_cast<HistogramBin*>(task.bin_words(bin, column)) = {sums};
    }
  }
}

// Moves to the histogram those sums of the table whose magnitude is at least `threshold`.
template <int SPAN>
__device__ void spill(const Task& task, int32* table, int threshold) {
  const int is_hessian = threadIdx.x % 2, column = threadIdx.x / 2 % SPAN;
#pragma unroll 4
  for (int bin = threadIdx.x / (2 * SPAN); bin < N_BINS; bin += HISTOGRAM_THREADS / (2 * SPAN)) {
    int64 amount = 0;
#pragma unroll
    for (int copy = 0; copy < TABLE_WIDTH; copy += SPAN) {
      int32* entry = table + is_hessian * PLANE + bin * TABLE_WIDTH + copy + column;
      const int64 sum = *entry;
      if (greater(sum, -sum) < threshold) continue;
      amount += is_hessian ? (sum << task.count_bits) + entry[PLANE] : sum;
      entry[0] = entry[is_hessian * PLANE] = 0;
    }
    if (amount && column < task.n_columns) {
      atomicAdd(task.bin_words(bin, column) + is_hessian, uint64(amount));
    }
  }
}

template <int SPAN>
__device__ void sum_part(const Task& task, int64 start, int64 stop, int32* table) {
  for (; start < stop; start += ROWS_BETWEEN_SPILLS) {
    const int n_rows = lesser<int64>(stop - start, ROWS_BETWEEN_SPILLS);
    const bool has_outlier = add_rows<SPAN>(task, start, n_rows, table);
    __syncthreads();
    if (task.is_whole) {
      store<SPAN>(task, table);
    } else {
      spill<SPAN>(task, table, start + n_rows < stop ? FULL : 0);
    }
    __syncthreads();
    if (has_outlier) add_outliers(task, start, n_rows);
  }
}

extern "C" __global__ void __launch_bounds__(HISTOGRAM_THREADS, 2)
    build_histograms(Fit fit, int64 n_parts) {
  extern __shared__ int32 table[];
  for_each_task(fit, n_parts, table, 3 * PLANE, [&](const Task& task, int64 start, int64 stop) {
    if (task.n_columns <= 4) {
      sum_part<4>(task, start, stop, table);
    } else if (task.n_columns <= 8) {
      sum_part<8>(task, start, stop, table);
    } else if (task.n_columns <= 16) {
      sum_part<16>(task, start, stop, table);
    } else {
      sum_part<TABLE_WIDTH>(task, start, stop, table);
    }
  });
}
