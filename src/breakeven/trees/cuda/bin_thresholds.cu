// Finds the bins of numeric columns: the twin of ../bin_thresholds.py, which explains the method.
// A block takes one column. It sorts the sample, counts its distinct values, and divides them.
//
// Macro: REAL is the type of the values.

#include "trees/cuda/arithmetic.cuh"
#include "trees/structs.py"

constexpr int N_WARPS = SORT_THREADS / WARP, DIGIT_BITS = 8, N_DIGITS = 1 << DIGIT_BITS;
constexpr int LOADS_IN_FLIGHT = 4;

// A key is an unsigned integer that sorts as its value does. All NaNs sort last.
__device__ uint32 bits_of(float32 value) { return __float_as_int(value); }
__device__ uint64 bits_of(float64 value) { return __double_as_longlong(value); }
__device__ float64 from_bits(uint32 bits) { return __int_as_float(bits); }
__device__ float64 from_bits(uint64 bits) { return __longlong_as_double(bits); }
typedef decltype(bits_of(REAL())) Key;
constexpr Key NAN_KEY = ~Key(0), SIGN_BIT = NAN_KEY - NAN_KEY / 2;

__device__ Key key_of(REAL value) {
  const Key bits = bits_of(value + REAL(0));  // The sum turns -0 into 0.
  return value != value ? NAN_KEY : bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

__device__ float64 value_of(Key key) { return from_bits(key & SIGN_BIT ? key ^ SIGN_BIT : ~key); }

// Returns the sum of the earlier threads' values, and sets `total` to that of all.
__device__ int block_prefix(int value, int& total) {
  __shared__ int32 of_warps[N_WARPS];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  int prefix = value;
#pragma unroll
  for (int distance = 1; distance < WARP; distance *= 2) {
    const int below = __shfl_up_sync(WHOLE_WARP, prefix, distance);
    if (lane >= distance) prefix += below;
  }
  __syncthreads();
  if (lane == WARP - 1) of_warps[warp] = prefix;
  __syncthreads();
  const int of_warp = lane < N_WARPS ? of_warps[lane] : 0;
  total = warp_sum(of_warp);
  return prefix - value + warp_sum(lane < warp ? of_warp : 0);
}

__device__ int block_sum(int value) {
  int total;
  block_prefix(value, total);
  return total;
}

// One pass of a least-significant-digit radix sort. Each warp takes a range of the keys in order,
// so the pass is stable.
__device__ void sort_by_digit(const Key* keys, Key* out, int n_keys, int shift) {
  __shared__ int32 places[N_WARPS][N_DIGITS];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  const int per_warp = (n_keys + SORT_THREADS - 1) / SORT_THREADS * WARP;
  const int start = warp * per_warp, stop = lesser(start + per_warp, n_keys);
  for (int digit = lane; digit < N_DIGITS; digit += WARP) places[warp][digit] = 0;
  __syncthreads();
#pragma unroll LOADS_IN_FLIGHT
  for (int i = start + lane; i < stop; i += WARP) {
    atomicAdd(&places[warp][keys[i] >> shift & (N_DIGITS - 1)], 1);
  }
  __syncthreads();

  const int digit = threadIdx.x, n_counts = digit < N_DIGITS ? N_WARPS : 0;
  int count = 0, total;
  for (int i = 0; i < n_counts; i++) count += places[i][digit];
  int place = block_prefix(count, total);
  for (int i = 0; i < n_counts; i++) {
    count = places[i][digit], places[i][digit] = place, place += count;
  }
  __syncthreads();

  for (int first = start; first < stop; first += LOADS_IN_FLIGHT * WARP) {
    Key loaded[LOADS_IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
      loaded[i] = keys[lesser(first + i * WARP + lane, stop - 1)];
    }
#pragma unroll
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
      const bool has_key = first + i * WARP + lane < stop;
      const int own = loaded[i] >> shift & (N_DIGITS - 1);
      uint32 peers = __ballot_sync(WHOLE_WARP, has_key);  // the lanes with the same digit
#pragma unroll
      for (int bit = 1; bit < N_DIGITS; bit *= 2) {
        const uint32 with_bit = __ballot_sync(WHOLE_WARP, own & bit);
        peers &= own & bit ? with_bit : ~with_bit;
      }
      const int rank = __popc(peers & ((1u << lane) - 1));
      const int base = has_key && !rank ? atomicAdd(&places[warp][own], __popc(peers)) : 0;
      const int position = __shfl_sync(WHOLE_WARP, base, (__ffs(peers) - 1) & (WARP - 1)) + rank;
      if (has_key) out[position] = loaded[i];
    }
  }
  __syncthreads();
}

// A sorted column's distinct values. The keys from `starts[i]` up to `starts[i + 1]` are equal.
struct DistinctValues {
  const Key* keys;
  const int32* starts;
  int size;

  __device__ float64 value(int i) const { return value_of(keys[starts[i]]); }
  __device__ int count(int i) const { return starts[i + 1] - starts[i]; }

  // The threshold between this value and the next.
  __device__ float64 threshold(int i) const {
    const float64 below = value(i), above = value(i + 1), middle = below / 2 + above / 2;
    return below <= middle && middle < above ? middle : nextafter(above, -infinity());
  }
};

// The run of NaN, if there is one, only ends the last value's.
__device__ DistinctValues find_distinct(const Key* keys, int n_keys, int32* starts) {
  int n_runs = 0;
  for (int first = 0; first < n_keys; first += SORT_THREADS) {
    const int i = first + threadIdx.x;
    const bool starts_run = i < n_keys && (!i || keys[i] != keys[i - 1]);
    int n_new;
    const int position = n_runs + block_prefix(starts_run, n_new);
    if (starts_run) starts[position] = i;
    n_runs += n_new;
  }
  if (threadIdx.x == 0) starts[n_runs] = n_keys;
  __syncthreads();
  return {keys, starts, n_runs - (keys[n_keys - 1] == NAN_KEY)};
}

// Divides more values than there are bins. Each thread asks whether the open bin would close at one
// of the next values, and the first that says so is right.
__device__ void place_thresholds(const DistinctValues& values, int n_bins, float64* thresholds,
                                 float64* max_values) {
  int min_heavy_count = 0x7fffffff, n_heavy = -1, light_rows;
  while (true) {
    int n_found = 0, n_light = 0;
    for (int i = threadIdx.x; i < values.size; i += SORT_THREADS) {
      values.count(i) >= min_heavy_count ? n_found++ : n_light += values.count(i);
    }
    n_found = block_sum(n_found), light_rows = block_sum(n_light);
    if (n_found == n_heavy) break;
    n_heavy = n_found, min_heavy_count = light_rows / (n_bins - n_heavy) + 1;
  }

  int n_closed = 0, bin_start = 0;
  for (int first = 0; first < values.size - 1 && n_closed < n_bins - 1;) {
    const int i = first + threadIdx.x;
    const int64 light_bins = n_bins - n_closed - n_heavy;
    bool closes = false;
    if (i < values.size - 1) {
      const int64 bin_rows = values.starts[i + 1] - bin_start, next = values.count(i + 1);
      closes = next >= min_heavy_count
                   ? light_bins > n_heavy || 2 * bin_rows * light_bins >= light_rows
                   : (2 * bin_rows + next) * light_bins >= 2ll * light_rows;
      closes = closes && (light_bins > 1 || bin_rows == light_rows);
      closes = closes || values.count(i) >= min_heavy_count;
    }
    __shared__ int32 first_closing;
    __syncthreads();
    if (threadIdx.x == 0) first_closing = values.size;
    __syncthreads();
    const uint32 votes = __ballot_sync(WHOLE_WARP, closes);
    if (threadIdx.x % WARP == __ffs(votes) - 1) atomicMin(&first_closing, i);
    __syncthreads();
    const int last = first_closing;
    if (last == values.size) {
      first += SORT_THREADS;
      continue;
    }
    // For now this holds the value's index, so that no thread waits for the values to load.
    if (threadIdx.x == 0) max_values[n_closed] = last;
    const bool is_heavy = values.count(last) >= min_heavy_count;
    n_heavy -= is_heavy, light_rows -= values.starts[last + !is_heavy] - bin_start;
    n_closed++, first = last + 1, bin_start = values.starts[first];
  }
  __syncthreads();
  for (int bin = threadIdx.x; bin <= n_closed; bin += SORT_THREADS) {
    const int last = bin < n_closed ? int(max_values[bin]) : values.size - 1;
    if (bin < n_closed) thresholds[bin] = values.threshold(last);
    max_values[bin] = values.value(last);
  }
}

// The sample is the given `rows` of the matrix, or all of them if that is null. `scratch` has two
// arrays of `n_rows + 1` keys for each column. `summary` gets `n_distinct` and `has_missing`.
extern "C" __global__ void __launch_bounds__(SORT_THREADS)
    find_thresholds(Matrix<const REAL> matrix, const int64* rows, int64 n_rows,
                    const int64* max_bins, Key* scratch, Matrix<float64> all_thresholds,
                    Matrix<float64> all_max_values, Matrix<int64> summary) {
  const int column = blockIdx.x;
  Key *keys = scratch + 2 * column * (n_rows + 1), *spare = keys + n_rows + 1;
  float64 *thresholds = &all_thresholds(column, 0), *max_values = &all_max_values(column, 0);
  for (int bin = threadIdx.x; bin < all_thresholds.n_columns; bin += SORT_THREADS) {
    thresholds[bin] = max_values[bin] = infinity();
  }
#pragma unroll LOADS_IN_FLIGHT
  for (int i = threadIdx.x; i < n_rows; i += SORT_THREADS) {
    keys[i] = key_of(matrix(rows ? rows[i] : i, column));
  }
  __syncthreads();
  for (int shift = 0; shift < 8 * sizeof(Key); shift += 2 * DIGIT_BITS) {
    sort_by_digit(keys, spare, n_rows, shift);
    sort_by_digit(spare, keys, n_rows, shift + DIGIT_BITS);
  }

  const DistinctValues values = find_distinct(keys, n_rows, reinterpret_cast<int32*>(spare));
  if (threadIdx.x == 0) {
    summary(column, 0) = values.size, summary(column, 1) = keys[n_rows - 1] == NAN_KEY;
  }
  if (values.size > max_bins[column]) {
    return place_thresholds(values, max_bins[column], thresholds, max_values);
  }
  for (int i = threadIdx.x; i < values.size; i += SORT_THREADS) {
    if (i < values.size - 1) thresholds[i] = values.threshold(i);
    max_values[i] = values.value(i);
  }
}
