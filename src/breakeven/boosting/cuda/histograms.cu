// Sums the fresh nodes' rows into histograms. Macro: TABLE_WIDTH.
//
// A block takes a part of the rows in one stripe of columns, and sums them in shared memory, whose
// fast atomics are 32 bits wide. So its table has three planes, for gradient, hessian and count,
// each [bin][column]. A thread takes a row, and at turn t adds to column `lane ^ t`: whatever the
// codes are, no two lanes share a bank.

#include "boosting/cuda/layout.cuh"
#include "boosting/cuda/scoring.cuh"

constexpr int TABLE_THREADS = 512, PLANE = N_BINS * TABLE_WIDTH;
constexpr int ROWS_IN_FLIGHT = 2;
// So many narrow rows add at most FULL to a cell.
constexpr int FULL = 1 << 30, ROWS_BETWEEN_SPILLS = FULL >> NARROW_BITS;
// Emptying the table takes as long as adding this many rows.
constexpr int EMPTYING_ROWS = 1024;

template <int N>
struct __align__(4 * N) Words {
  uint32 at[N];
};

// The first SPAN codes of a row's stripe. Fewer than the table is wide, they are summed in copies.
template <int SPAN>
struct Codes {
  static constexpr int N_WORDS = SPAN / 4, A_LOAD = N_WORDS < 4 ? N_WORDS : 4;
  Words<A_LOAD> loads[N_WORDS / A_LOAD];

  __device__ void load(const uint8* row, int lane) {
#pragma unroll
    for (int i = 0; i < N_WORDS / A_LOAD; i++) {
      loads[i] = reinterpret_cast<const Words<A_LOAD>*>(row)[i ^ lane % SPAN / 16];
    }
  }

  // Registers cannot be indexed by a variable, so each lane sorts its words in the order of turns.
  __device__ void sort(int lane) {
#pragma unroll
    for (Words<A_LOAD>& words : loads) {
#pragma unroll
      for (int bit = 1; bit < A_LOAD; bit *= 2) {
        const Words<A_LOAD> old = words;
#pragma unroll
        for (int i = 0; i < A_LOAD; i++) words.at[i] = lane / 4 & bit ? old.at[i ^ bit] : old.at[i];
      }
    }
  }

  __device__ uint32 at(int turn, int lane) const {
    return __byte_perm(loads[turn / 16].at[turn / 4 % A_LOAD], 0, 0x4440 | (lane ^ turn) % 4);
  }
};

// One node's rows in one stripe.
struct Task {
  RowList rows;
  const uint8* codes;
  const Derivatives* derivatives;
  uint64* words;  // of the histogram, from the stripe's first column on
  int stripe_width, n_columns, count_bits;
  float32 gradient_scale, hessian_scale;

  __device__ uint64* cell(int code, int column) const {
    return words + column / GROUP * GROUP_WORDS + code * BIN_WORDS + column % GROUP * 2;
  }
};

__device__ void add_wide_row(const Task& task, int64 row, int64 gradient, int64 hessian) {
  for (int column = 0; column < task.n_columns; column++) {
    uint64* cell = task.cell(task.codes[row * task.stripe_width + column], column);
    atomicAdd(cell, uint64(gradient));
    atomicAdd(cell + 1, uint64(hessian << task.count_bits) + 1);
  }
}

template <int SPAN>
__device__ void add_rows(const Task& task, int64 start, int n_rows, int32* table) {
  const int lane = threadIdx.x % WARP;
  for (int first = threadIdx.x; first < n_rows; first += ROWS_IN_FLIGHT * TABLE_THREADS) {
    int64 rows[ROWS_IN_FLIGHT];
    Codes<SPAN> codes[ROWS_IN_FLIGHT];
    Derivatives derivatives[ROWS_IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < ROWS_IN_FLIGHT; i++) {
      rows[i] = task.rows[start + lesser(first + i * TABLE_THREADS, n_rows - 1)];
    }
#pragma unroll
    for (int i = 0; i < ROWS_IN_FLIGHT; i++) {
      codes[i].load(task.codes + rows[i] * task.stripe_width, lane);
      derivatives[i] = task.derivatives[rows[i]];
    }
#pragma unroll
    for (int i = 0; i < ROWS_IN_FLIGHT; i++) {
      if (first + i * TABLE_THREADS >= n_rows) break;
      const float32 gradient = rintf(derivatives[i].gradient * task.gradient_scale);
      const float32 hessian = ceilf(derivatives[i].hessian * task.hessian_scale);
      if (greater(fabsf(gradient), hessian) > 1 << NARROW_BITS) {
        add_wide_row(task, rows[i], gradient, hessian);
        continue;
      }
      codes[i].sort(lane);
#pragma unroll
      for (int turn = 0; turn < SPAN; turn++) {
        int32* cell = table + codes[i].at(turn, lane) * TABLE_WIDTH + (lane % TABLE_WIDTH ^ turn);
        atomicAdd(cell, int32(gradient));
        atomicAdd(cell + PLANE, int32(hessian));
        atomicAdd(cell + 2 * PLANE, 1);
      }
    }
  }
}

// Moves to the histogram those sums of the table that are at least `least` in size.
template <int SPAN>
__device__ void spill(const Task& task, int32* table, int least) {
  const int is_mass = threadIdx.x % 2, column = threadIdx.x / 2 % SPAN;
#pragma unroll 4
  for (int code = threadIdx.x / (2 * SPAN); code < N_BINS; code += TABLE_THREADS / (2 * SPAN)) {
    int64 amount = 0;
#pragma unroll
    for (int copy = 0; copy < TABLE_WIDTH; copy += SPAN) {
      int32* cell = table + is_mass * PLANE + code * TABLE_WIDTH + copy + column;
      const int64 sum = *cell;
      if (greater(sum, -sum) < least) continue;
      amount += is_mass ? (sum << task.count_bits) + cell[PLANE] : sum;
      cell[0] = cell[is_mass * PLANE] = 0;
    }
    if (amount && column < task.n_columns)
      atomicAdd(task.cell(code, column) + is_mass, uint64(amount));
  }
}

template <int SPAN>
__device__ void sum_part(const Task& task, int64 start, int64 stop, int32* table) {
  for (; start < stop; start += ROWS_BETWEEN_SPILLS) {
    add_rows<SPAN>(task, start, lesser<int64>(stop - start, ROWS_BETWEEN_SPILLS), table);
    __syncthreads();
    spill<SPAN>(task, table, start + ROWS_BETWEEN_SPILLS < stop ? FULL : 0);
    __syncthreads();
  }
}

// Each stripe has `n_parts` blocks, but for the last, which may be narrower and have fewer.
extern "C" __global__ void __launch_bounds__(TABLE_THREADS, 2)
    build_histograms(Fit fit, int64 n_parts) {
  extern __shared__ int32 table[];
  __shared__ int32 lengths[MOST_FRESH];
  const int which = blockIdx.y, stripe = blockIdx.x / int(n_parts),
            part = blockIdx.x % int(n_parts);
  const Growth& growth = fit.state.growth[which];
  const Node* fresh = fit.tree(which).nodes + growth.first_fresh;
  const int n_fresh = growth.n_nodes - growth.first_fresh;
  if (threadIdx.x < n_fresh) {
    lengths[threadIdx.x] = fresh[threadIdx.x].is_built * fit.rules.count(fresh[threadIdx.x].sums);
  }
  __syncthreads();

  // The nodes are laid end to end, and the block takes the stretch from `start`.
  int64 line = 0;
  for (int i = 0; i < n_fresh; i++) line += lengths[i] ? lengths[i] + int64(EMPTYING_ROWS) : 0;
  n_parts = lesser<int64>(n_parts, gridDim.x - stripe * n_parts);
  const int64 stretch = greater<int64>((line + n_parts - 1) / n_parts, EMPTYING_ROWS);
  int64 start = part * stretch;
  if (start >= line) return;
  for (int i = threadIdx.x; i < 3 * PLANE; i += TABLE_THREADS) table[i] = 0;
  __syncthreads();

  const int width = fit.room.stripe_width, first_column = stripe * width;
  const int n_columns = lesser<int>(width, fit.rules.n_columns - first_column);
  for (int i = 0; i < n_fresh && start + stretch > 0; i++) {
    if (!lengths[i]) continue;
    const int64 from = greater<int64>(start, 0), to = lesser<int64>(start + stretch, lengths[i]);
    start -= lengths[i] + int64(EMPTYING_ROWS);
    if (from >= to) continue;
    const Node& node = fresh[i];
    const Task task = {
        fit.rows(which, node.depth),
        fit.codes(first_column),
        fit.state.derivatives + (fit.desk.wave->first_output + which) * fit.rules.n_rows,
        reinterpret_cast<uint64*>(fit.cells(which, node.slot, first_column)),
        width,
        n_columns,
        int(fit.rules.count_bits),
        growth.gradient_scale,
        growth.hessian_scale};
    if (n_columns <= 4) {
      sum_part<4>(task, node.start + from, node.start + to, table);
    } else if (n_columns <= 8) {
      sum_part<8>(task, node.start + from, node.start + to, table);
    } else if (n_columns <= 16) {
      sum_part<16>(task, node.start + from, node.start + to, table);
    } else {
      sum_part<TABLE_WIDTH>(task, node.start + from, node.start + to, table);
    }
  }
}
