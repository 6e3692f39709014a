// Begins a step: divides each expanded node's rows between its children, a tile a block, and clears
// the histograms that will be built. Tiles land in any order, which no sum can tell.

#include "boosting/cuda/layout.cuh"
#include "boosting/cuda/scoring.cuh"

constexpr int TURNS = 8, TILE_ROWS = TURNS * THREADS;

__device__ void clear_histograms(const Fit& fit, const Node* fresh, int n_fresh) {
  const int n_groups = fit.room.n_groups;
  // From the last block back, since the first ones have the tiles.
  for (int task = gridDim.x - 1 - blockIdx.x; task < n_fresh * n_groups; task += gridDim.x) {
    const Node& node = fresh[task / n_groups];
    const int column = task % n_groups * GROUP + threadIdx.x % GROUP;
    if (column >= fit.rules.n_columns) continue;
    const int n_bins = fit.data.n_bins[column];
    if (!node.is_built) continue;
    Cell* cells = fit.cells(blockIdx.y, node.slot, column);
    for (int bin = threadIdx.x / GROUP; bin < N_BINS; bin += THREADS / GROUP) {
      if (has_bin(n_bins, bin)) cells[bin * GROUP] = {};
    }
  }
}

__device__ void divide_tile(const Fit& fit, const Tree& tree, Node* pair, int tile) {
  // Two counts in one word: the rows that go left, and above them those that go right.
  __shared__ uint64 of_warps[WARPS], of_earlier_tiles;
  const Node& parent = tree.nodes[pair->parent];
  const Split& split = tree.splits[pair->parent];
  const RowList list = fit.rows(blockIdx.y, parent.depth);
  const uint8* codes = fit.codes(split.column);
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  const int64 first = parent.start + int64(tile) * TILE_ROWS + warp * TURNS * WARP;
  const int n_rows =
      lesser<int64>(parent.start + fit.rules.count(parent.sums) - first, TURNS * WARP);

  int rows[TURNS], own_codes[TURNS], n_left = 0;
  uint32 lefts[TURNS];
#pragma unroll
  for (int turn = 0; turn < TURNS; turn++) {
    rows[turn] = turn * WARP + lane < n_rows ? list[first + turn * WARP + lane] : -1;
  }
#pragma unroll
  for (int turn = 0; turn < TURNS; turn++) {
    own_codes[turn] = rows[turn] < 0 ? 0 : codes[rows[turn] * fit.room.stripe_width];
  }
#pragma unroll
  for (int turn = 0; turn < TURNS; turn++) {
    lefts[turn] =
        __ballot_sync(WHOLE_WARP, rows[turn] >= 0 && split.left_codes.has(own_codes[turn]));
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

  before += of_earlier_tiles;
  int32* left_out = fit.list(blockIdx.y, pair->depth) + pair[0].start + uint32(before);
  int32* right_out = fit.list(blockIdx.y, pair->depth) + pair[1].start + (before >> 32);
#pragma unroll
  for (int turn = 0; turn < TURNS; turn++) {
    const int n_below = __popc(lefts[turn] & ((1u << lane) - 1));
    int32* out = lefts[turn] >> lane & 1 ? left_out + n_below : right_out + (lane - n_below);
    if (rows[turn] >= 0) *out = rows[turn];
    left_out += __popc(lefts[turn]), right_out += WARP - __popc(lefts[turn]);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) partition(Fit fit) {
  __shared__ int32 n_tiles[MOST_FRESH / 2];
  const Tree tree = fit.tree(blockIdx.y);
  Node* fresh = tree.nodes + tree.growth->first_fresh;
  const int n_fresh = tree.growth->n_nodes - tree.growth->first_fresh, n_pairs = n_fresh / 2;
  clear_histograms(fit, fresh, n_fresh);
  if (threadIdx.x < n_pairs) {
    const Node* pair = fresh + 2 * threadIdx.x;
    const int n_rows = fit.rules.count(pair[0].sums + pair[1].sums);
    n_tiles[threadIdx.x] =
        pair[0].is_searched || pair[1].is_searched ? (n_rows - 1) / TILE_ROWS + 1 : 0;
  }
  __syncthreads();
  for (int pair = 0, tile = blockIdx.x; pair < n_pairs; tile -= n_tiles[pair++]) {
    for (; tile < n_tiles[pair]; tile += gridDim.x) divide_tile(fit, tree, fresh + 2 * pair, tile);
  }
}

// For a worker of a cluster, whose own rows the splits' sums do not count: [tree, pair].
extern "C" __global__ void count_lefts(Fit fit, int32* counts) {
  const Tree tree = fit.tree(blockIdx.y);
  counts += blockIdx.y * (fit.room.n_fresh / 2);
  for (int left = tree.growth->first_fresh; left < tree.growth->n_nodes; left += 2, counts++) {
    const Node& parent = tree.nodes[tree.nodes[left].parent];
    const Split& split = tree.splits[tree.nodes[left].parent];
    const RowList list = fit.rows(blockIdx.y, parent.depth);
    const uint8* codes = fit.codes(split.column);
    int64 count = 0;
    FOR_EACH_IN_GRID(position, fit.rules.count(parent.sums)) {
      count += split.left_codes.has(codes[list[parent.start + position] * fit.room.stripe_width]);
    }
    count = warp_sum(count);
    if (count && threadIdx.x % WARP == 0) atomicAdd(counts, int32(count));
  }
}
