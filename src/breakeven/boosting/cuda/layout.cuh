// The twin of layout.py, which explains the fields.

#include "trees/cuda/arithmetic.cuh"

constexpr int N_BINS = 256, MISSING_BIN = 255, GROUP = 8;
constexpr int BIN_WORDS = 2 * GROUP, GROUP_WORDS = N_BINS * BIN_WORDS;
constexpr int N_EXPONENTS = 256, NOT_IN_TREE = -1, LARGER_SIDE = -1, MOST_FRESH = 256;
constexpr int NARROW_BITS = 17, N_DIGITS = 256;
constexpr int THREADS = 256, WARPS = THREADS / WARP;

enum Kind { SQUARED_ERROR, ABSOLUTE_ERROR, QUANTILE, POISSON, GAMMA, BINOMIAL, MULTINOMIAL };
enum QuantileMethod { LINEAR, INVERTED_CDF, LIGHTGBM_WEIGHTED };

struct Sums {
  int64 gradient, mass;

  __device__ Sums operator+(Sums other) const {
    return {gradient + other.gradient, mass + other.mass};
  }
  __device__ Sums operator-(Sums other) const {
    return {gradient - other.gradient, mass - other.mass};
  }
};

struct __align__(16) Cell {
  Sums sums;
};

// Counts, flags and categories leave most of a column's bins unused.
__device__ inline bool has_bin(int n_bins, int bin) { return bin < n_bins || bin == MISSING_BIN; }

struct __align__(8) Derivatives {
  float32 gradient, hessian;
};

struct CodeSet {
  uint8 bytes[N_BINS / 8];

  __device__ bool has(int code) const { return bytes[code / 8] >> code % 8 & 1; }
};

struct Node {
  Sums sums;
  float64 value, lower, upper, priority;
  int64 key;
  uint64 cursor;
  int32 start, parent, left, depth, n_path_columns, slot, order;
  bool is_built, is_searched;
};

struct Split {
  float64 gain;
  Sums left;
  int32 column, bin;
  CodeSet left_codes;
};

struct Queued {
  float64 gain;
  int32 order, node;
};

struct Growth {
  float64 l1, l2, max_step, least_gain;
  int64 least_hessian;
  float32 gradient_scale, hessian_scale;
  int32 first_fresh, n_nodes, n_ordered, n_queued, n_slots;
};

struct __align__(16) Finished {
  int32 column, left, n_rows, bin;
  float64 value, gain;
  CodeSet left_codes;
};

// The search for a leaf's quantile.
struct Selection {
  uint64 prefix;
  int64 total, first_rank, rank;
  float64 first_value, fraction;
  uint64 tally[N_DIGITS];
};

struct Rules {
  int64 n_rows, n_columns, n_outputs, loss;
  float64 quantile;
  int64 quantile_method, last_shift;
  float64 weight_scale;
  int64 is_weighted, measures_losses;
  int64 count_bits, most_wide_rows;
  float64 learning_rate, l1, l2, max_step, balance_bonus, least_gain, least_hessian;
  int64 least_leaf_rows, most_leaves, most_depth, is_monotonic;
  int64 limits_columns, most_path_columns, n_group_words;
  float64 node_column_share, row_share;
  int64 column_key, row_key, rounds_a_draw;

  __device__ int count(Sums sums) const { return sums.mass & ((1ll << count_bits) - 1); }
  __device__ int64 hessian(Sums sums) const { return sums.mass >> count_bits; }
};

struct Room {
  int64 stripe_width, n_groups, n_nodes, n_fresh, n_kept_slots, n_slots;
  float64 foresight;
};

struct Data {
  const uint8* codes;
  const float64 *targets, *weights;
  const bool* is_held_out;
  const int64* n_bins;
  const bool* is_categorical;
  const int64* missing_bins;
  const float64* directions;
  const int64* groups;
};

struct State {
  float64* raw;
  Derivatives* derivatives;
  float64* normalizers;
  Node* nodes;
  Split* splits;
  Queued* queue;
  Growth* growth;
  int32* rows;
  Cell* histograms;
  Split* candidates;
  bool* is_allowed;
};

struct LossSum {
  uint64 peak, whole, fraction;
};

enum Stage { UNPLANTED, GROWING, GROWN, ENDED };

// The trees that grow at once: those of one round, from one output on. As `Wave` in launches.py.
// Every lap launches every kernel, and one whose stage has not come returns at once.
struct Wave {
  int64 stage, round, first_output, n_trees, most_trees, n_waves_left;
  const bool* tree_columns;
  Finished* trees;
  LossSum* losses;  // for the training rows, and then for those held out

  __device__ bool is_at(Stage wanted, int tree = 0) const {
    return stage == wanted && tree < n_trees;
  }
  __device__ bool ends_round(const Rules& rules) const {
    return stage == GROWN && first_output + n_trees == rules.n_outputs;
  }
};

// As `_Desk` in launches.py.
struct Desk {
  int32 *drawn, *n_drawn;
  int64 draws_all;
  Wave* wave;
  int32* tallies;
  Selection* selections;
};

// One growing tree's part of the state.
struct Tree {
  Growth* growth;
  Node* nodes;
  Split* splits;

  // Whether the node's split has had its turn.
  __device__ bool is_fork(int index) const {
    return nodes[index].left && nodes[nodes[index].left].order != NOT_IN_TREE;
  }

  // Whether a split above the node uses the column.
  __device__ bool is_on_path(int index, int column) const {
    int above = nodes[index].parent;
    while (above >= 0 && splits[above].column != column) above = nodes[above].parent;
    return above >= 0;
  }
};

// A list of rows. Without an address, it is all rows in order.
struct RowList {
  const int32* rows;

  __device__ int operator[](int64 position) const { return rows ? rows[position] : position; }
};

struct Fit {
  Rules rules;
  Room room;
  Data data;
  State state;
  Desk desk;

  __device__ Tree tree(int which) const {
    const int64 first = which * room.n_nodes;
    return {state.growth + which, state.nodes + first, state.splits + first};
  }

  __device__ Finished* finished(const Wave& wave, int which) const {
    return wave.trees + which * (2 * rules.most_leaves - 1);
  }

  // One column's codes, `stripe_width` apart. That is 16 or 32.
  __device__ const uint8* codes(int column) const {
    const int place = column & (room.stripe_width - 1);
    return data.codes + (column - place) * rules.n_rows + place;
  }

  // One column's cells, GROUP apart.
  __device__ Cell* cells(int which, int slot, int column) const {
    const int64 group = (which * room.n_slots + slot) * room.n_groups + column / GROUP;
    return state.histograms + group * (N_BINS * GROUP) + column % GROUP;
  }

  // Where a fresh node's entries begin in `candidates` and `is_allowed`.
  __device__ int64 by_column(int which, int fresh) const {
    return (which * room.n_fresh + fresh) * rules.n_columns;
  }

  // A split moves rows from one of a tree's lists to the other.
  __device__ int32* list(int which, int depth) const {
    return state.rows + (2 * which + depth % 2) * rules.n_rows;
  }
  __device__ RowList rows(int which, int depth) const {
    return {depth ? list(which, depth) : desk.draws_all ? nullptr : desk.drawn};
  }
  __device__ int n_drawn() const { return desk.draws_all ? rules.n_rows : *desk.n_drawn; }
};

#define FOR_EACH_IN_GRID(index, count)                                           \
  for (int64 index = int64(blockIdx.x) * THREADS + threadIdx.x; index < (count); \
       index += int64(gridDim.x) * THREADS)
