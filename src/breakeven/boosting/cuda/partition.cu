// Maintains each tree's lists of rows, in which a node's rows are contiguous. Unlike on the CPU,
// they are in no fixed order, which integer sums do not notice.

#include "boosting/cuda/fit.cuh"

constexpr int TURNS = 8, TILE_ROWS = TURNS * THREADS;  // A thread takes one row in each turn.

__device__ bool is_sampled(const Fit& fit, int64 key, int64 row) {
  if (fit.params.is_stepwise && fit.params.samples_rows) return fit.state.is_sampled[row];
  const int64 number = fit.workspace.row_numbers ? fit.workspace.row_numbers[row] : row;
  return !fit.data.is_held_out[row] && uniform(key, number) < fit.params.row_fraction;
}

// Lists the round's training rows. A warp counts those in its range, reserves their places, and
// writes them.
extern "C" __global__ void sample_rows(Fit fit) {
  const Schedule schedule = *fit.workspace.schedule;
  if (!is_at(schedule, NOT_STARTED) || schedule.first_output) return;
  constexpr int SAMPLE_TURNS = 16, WARP_ROWS = SAMPLE_TURNS * WARP;
  const int64 key = mix(fit.params.row_key, schedule.round / fit.params.subsample_freq);
  const int64 n_rows = fit.params.n_rows;
  const int lane = threadIdx.x % WARP;
  FOR_EACH_IN_GRID(thread, (n_rows + WARP_ROWS - 1) / WARP_ROWS * WARP) {
    const int64 first = (thread - lane) * SAMPLE_TURNS + lane;
    uint32 votes[SAMPLE_TURNS];
    int count = 0;
#pragma unroll
    for (int turn = 0; turn < SAMPLE_TURNS; turn++) {
      const int64 row = first + turn * WARP;
      votes[turn] = __ballot_sync(WHOLE_WARP, row < n_rows && is_sampled(fit, key, row));
      count += __popc(votes[turn]);
    }
    int position = __shfl_sync(WHOLE_WARP, lane ? 0 : atomicAdd(fit.workspace.n_sampled, count), 0);
#pragma unroll
    for (int turn = 0; turn < SAMPLE_TURNS; turn++) {
      const int n_below = __popc(votes[turn] & ((1u << lane) - 1));
      if (votes[turn] >> lane & 1) fit.workspace.sampled[position + n_below] = first + turn * WARP;
      position += __popc(votes[turn]);
    }
  }
}

__device__ void clear_histograms(const Fit& fit, const GrowingNode* pending, int n_pending) {
  const int n_groups = fit.capacity.n_groups;
  // Start from the last block, since the first ones have tiles to divide.
  for (int task = gridDim.x - 1 - blockIdx.x; task < n_pending * n_groups; task += gridDim.x) {
    const GrowingNode& node = pending[task / n_groups];
    const int column = task % n_groups * GROUP_WIDTH + threadIdx.x % GROUP_WIDTH;
    if (column >= fit.params.n_columns) continue;
    const int n_bins = fit.data.n_bins[column];
    if (!node.is_built || fit.is_summed_whole(count_of(fit.params, node))) continue;
    const int end = greater(n_bins, N_BINS);
    for (int in_leaf = 0; in_leaf < fit.params.leaf_size; in_leaf++) {
      HistogramBin* histogram = fit.histogram(blockIdx.y, node.slot, column, in_leaf);
      for (int bin = threadIdx.x / GROUP_WIDTH; bin < end; bin += THREADS / GROUP_WIDTH) {
        if (has_bin(n_bins, bin)) histogram[bin * GROUP_WIDTH] = {};
      }
    }
  }
}

// Sends one tile of a parent's rows to its `pair` of children. The whole block takes part.
__device__ void divide_tile(const Fit& fit, const GrowingTree& tree, GrowingNode* pair, int tile) {
  // Each word holds two counts: the rows that go left, and above them those that go right.
  __shared__ uint64 of_warps[WARPS], of_earlier_tiles;
  const GrowingNode& parent = tree.nodes[pair->parent];
  const SplitInfo& split = tree.splits[pair->parent];
  const RowList list = fit.rows(blockIdx.y, parent.depth);
  const BinnedColumn column = fit.binned(split.column);
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  const int64 first = pair[0].start + int64(tile) * TILE_ROWS + warp * TURNS * WARP;
  const int n_rows = lesser<int64>(pair[1].start - first, TURNS * WARP);

  // Separate loops let the loads of all turns overlap.
  int rows[TURNS], bins[TURNS], n_left = 0;
  uint32 lefts[TURNS];
#pragma unroll
  for (int turn = 0; turn < TURNS; turn++) {
    rows[turn] = turn * WARP + lane < n_rows ? list[first + turn * WARP + lane] : -1;
  }
#pragma unroll
  for (int turn = 0; turn < TURNS; turn++) {
    bins[turn] = rows[turn] < 0 ? 0 : column[rows[turn]];
  }
#pragma unroll
  for (int turn = 0; turn < TURNS; turn++) {
    lefts[turn] = __ballot_sync(WHOLE_WARP, rows[turn] >= 0 && goes_left(split, bins[turn]));
    n_left += __popc(lefts[turn]);
  }
  if (lane == 0) of_warps[warp] = uint64(greater(n_rows, 0) - n_left) << 32 | n_left;
  __syncthreads();
  uint64 before = 0, total = 0;
  for (int other = 0; other < WARPS; other++) {
    if (other == warp) before = total;
    total += of_warps[other];
  }
  if (threadIdx.x == 0) of_earlier_tiles = atomicAdd(&pair->cursor, total);
  __syncthreads();

  int32* out_list = fit.list(blockIdx.y, pair->depth);
  int32* left_out = out_list + pair[0].start + uint32(of_earlier_tiles + before);
  int32* right_out = out_list + pair[1].start - ((of_earlier_tiles + total - before) >> 32);
#pragma unroll
  for (int turn = 0; turn < TURNS; turn++) {
    const int n_below = __popc(lefts[turn] & ((1u << lane) - 1));
    int32* out = lefts[turn] >> lane & 1 ? left_out + n_below : right_out + (lane - n_below);
    if (rows[turn] >= 0) *out = rows[turn];
    left_out += __popc(lefts[turn]), right_out += WARP - __popc(lefts[turn]);
  }
}

// Starts a step: divides the rows of each newly expanded node between its children, and clears the
// histograms that will be added to. Children that will stay leaves do not need their rows.
extern "C" __global__ void __launch_bounds__(THREADS) partition(Fit fit) {
  __shared__ int32 n_tiles[MAX_PENDING / 2];
  const GrowingTree tree = fit.tree_of(blockIdx.y);
  GrowingNode* pending = tree.nodes + tree.growth->first_pending;
  const int n_pending = tree.growth->n_nodes - tree.growth->first_pending, n_pairs = n_pending / 2;
  clear_histograms(fit, pending, n_pending);
  if (threadIdx.x < n_pairs) {
    const GrowingNode* pair = pending + 2 * threadIdx.x;
    const int64 n_rows = pair[1].start - pair[0].start;
    const bool is_needed = pair[0].is_splittable || pair[1].is_splittable;
    n_tiles[threadIdx.x] = is_needed ? (n_rows + TILE_ROWS - 1) / TILE_ROWS : 0;
  }
  __syncthreads();
  for (int i = 0, tile = blockIdx.x; i < n_pairs; tile -= n_tiles[i++]) {
    for (; tile < n_tiles[i]; tile += gridDim.x) divide_tile(fit, tree, pending + 2 * i, tile);
  }
}

// Counts the rows that go to each pending left child, as [tree, pair]. Only trees that grow on
// the host need this. Their parents' `start` and count are those of this worker's rows.
extern "C" __global__ void count_lefts(Fit fit, int32* counts) {
  const GrowingTree tree = fit.tree_of(blockIdx.y);
  counts += blockIdx.y * (fit.capacity.max_pending / 2);
  for (int left = tree.growth->first_pending; left < tree.growth->n_nodes; left += 2, counts++) {
    const GrowingNode& parent = tree.nodes[tree.nodes[left].parent];
    const SplitInfo& split = tree.splits[tree.nodes[left].parent];
    const RowList list = fit.rows(blockIdx.y, parent.depth);
    const BinnedColumn column = fit.binned(split.column);
    int64 count = 0;
    FOR_EACH_IN_GRID(position, count_of(fit.params, parent)) {
      const int64 row = list[parent.start + position];
      count += goes_left(split, column[row]);
    }
    count = warp_sum(count);
    if (count && threadIdx.x % WARP == 0) atomicAdd(counts, int32(count));
  }
}

struct __align__(16) Sixteen {
  uint8 at[16];
};

// Fills `by_column`. blockIdx.y is a stripe.
extern "C" __global__ void transpose_bins(Fit fit) {
  const int64 n_rows = fit.params.n_rows, width = fit.capacity.stripe_width;
  for (int64 first = fit.workspace.first_copied_column + blockIdx.y * width;
       first < fit.params.n_columns; first += gridDim.y * width) {
    const BinnedColumn stripe = fit.in_stripe(first);
    const int n_columns = lesser(width, fit.params.n_columns - first);
    FOR_EACH_IN_GRID(row, n_rows) {
      for (int i = 0; i < n_columns; i += 16) {  // One load of 16 bytes is also one over the bus.
        const Sixteen bins = *reinterpret_cast<const Sixteen*>(stripe.first + row * width + i);
#pragma unroll
        for (int j = 0; j < 16; j++) {
          if (i + j < n_columns) fit.copy_of(first + i + j)[row] = bins.at[j];
        }
      }
    }
  }
}
