// The second stage of a round: SMO within the working set. `gather_set` spreads the set's scattered
// reads over the GPU. In `solve`, a block takes one problem, and a thread keeps one lane's
// variables in registers.

#include "svm/cuda/layout.cuh"
#include "svm/cuda/similarity.cuh"

constexpr int GATHERED_ROWS = 8;
constexpr int LOWEST_KEY = -0x7fffffff - 1;

// A block takes a square tile on or above the diagonal, and writes its mirror image too.
extern "C" __global__ void gather_set(const Batch batch) {
  __shared__ REAL tile[WARP][WARP + 1];
  const int index = batch.active[blockIdx.x];
  const Problem& problem = batch.problems[index];
  if (problem.status != RUNNING) return;
  int top = blockIdx.y * WARP, left = 0;
  for (; top > left; left += WARP) top -= left + WARP;

  const int64 set = index * batch.set_size;
  const int lane = threadIdx.x % WARP, first = threadIdx.x / WARP * GATHERED_ROWS;
  const int column = greater(batch.member_rows[set + left + lane], 0);
  REAL dots[GATHERED_ROWS];
#pragma unroll
  for (int i = 0; i < GATHERED_ROWS; i++) {
    const int slot = batch.member_slots[set + top + first + i];
    dots[i] = slot == NOBODY ? 0 : batch.products[slot * batch.width + column];
  }
  with_kernel(problem.kernel, [&](auto similarity) {
#pragma unroll
    for (int i = 0; i < GATHERED_ROWS; i++) {
      const REAL norm = batch.norms[greater(batch.member_rows[set + top + first + i], 0)];
      tile[first + i][lane] = similarity(dots[i], norm, batch.norms[column]);
    }
  });
  __syncthreads();
  REAL* matrix = batch.matrices + set * batch.set_size;
  for (int row = first; row < first + GATHERED_ROWS; row++) {
    matrix[(top + row) * batch.set_size + left + lane] = tile[row][lane];
    if (top != left) matrix[(left + row) * batch.set_size + top + lane] = tile[lane][row];
  }
}

struct __align__(LANE_PLACES * sizeof(REAL)) Four {
  REAL at[LANE_PLACES];
};

// A warp's candidate for one end of a step.
struct Offer {
  int key;
  REAL pull, curvature;
  float64 room;
};

// An integer that sorts as `value` does, but for its low bits, which hold `place`.
__device__ int argmax_key(float32 value, int place) {
  const int bits = __float_as_int(value);
  return (bits ^ (uint32(bits >> 31) >> 1)) & ~PLACE_MASK | place;
}

__device__ float32 value_of(int key) {
  key &= ~PLACE_MASK;
  return __int_as_float(key ^ (uint32(key >> 31) >> 1));
}

__device__ int warp_max(int key) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(WHOLE_WARP, key);
#else
  for (int distance = WARP / 2; distance > 0; distance /= 2) {
    key = greater(key, __shfl_xor_sync(WHOLE_WARP, key, distance));
  }
  return key;
#endif
}

__device__ Offer best_of(const Offer* offers) {
  __syncthreads();
  int best = 0, key = offers[0].key;
#pragma unroll
  for (int warp = 1; warp < SET_WARPS; warp++) {
    if (offers[warp].key > key) best = warp, key = offers[warp].key;
  }
  return offers[best];
}

__device__ REAL curvature_of(REAL first, REAL second, REAL mixed) {
  const REAL curvature = (first - mixed) + (second - mixed);
  return curvature > 0 ? curvature : LEAST_CURVATURE;
}

// Pulls are counted from their level, in units of the gap.
struct Lane {
  REAL pulls[LANE_PLACES], diagonal[LANE_PLACES];
  float64 values[LANE_PLACES], floors[LANE_PLACES], ceilings[LANE_PLACES];
  bool can_rise[LANE_PLACES], can_fall[LANE_PLACES];

  __device__ static int place(int i) { return threadIdx.x * LANE_PLACES + i; }

  __device__ void set(int i, float64 value) {
    values[i] = value, can_rise[i] = value < ceilings[i], can_fall[i] = value > floors[i];
  }

  // Returns the key of the negated lowest pull that can fall.
  __device__ int offer_riser(bool is_called, Offer& offer) const {
    int highest = LOWEST_KEY | place(0), lowest = LOWEST_KEY;
#pragma unroll
    for (int i = 0; i < LANE_PLACES; i++) {
      if (is_called & can_rise[i]) highest = greater(highest, argmax_key(pulls[i], place(i)));
      if (is_called & can_fall[i]) lowest = greater(lowest, argmax_key(-pulls[i], place(i)));
    }
    const int key = warp_max(highest);
#pragma unroll
    for (int i = 0; i < LANE_PLACES; i++) {
      if ((key & PLACE_MASK) == place(i))
        offer = {key, pulls[i], diagonal[i], ceilings[i] - values[i]};
    }
    return warp_max(lowest);
  }

  // The partner with which a step, if no bound cut it short, would gain most.
  __device__ void offer_faller(bool is_called, const Offer& riser, Four row, Offer& offer) const {
    int best = LOWEST_KEY | place(0);
    REAL curvatures[LANE_PLACES];
#pragma unroll
    for (int i = 0; i < LANE_PLACES; i++) {
      const float32 lead = riser.pull - pulls[i];
      curvatures[i] = curvature_of(riser.curvature, diagonal[i], row.at[i]);
      const int key = argmax_key(__fdividef(lead * lead, curvatures[i]), place(i));
      if (is_called & can_fall[i] & (lead > 0)) best = greater(best, key);
    }
    const int key = warp_max(best);
#pragma unroll
    for (int i = 0; i < LANE_PLACES; i++) {
      if ((key & PLACE_MASK) == place(i))
        offer = {key, pulls[i], curvatures[i], values[i] - floors[i]};
    }
  }

  // A variable that reaches its bound lands on it exactly.
  __device__ void move(const Offer& riser, const Offer& faller, float64 step) {
#pragma unroll
    for (int i = 0; i < LANE_PLACES; i++) {
      if ((riser.key & PLACE_MASK) == place(i)) {
        set(i, step == riser.room ? ceilings[i] : lesser(values[i] + step, ceilings[i]));
      } else if ((faller.key & PLACE_MASK) == place(i)) {
        set(i, step == faller.room ? floors[i] : greater(values[i] - step, floors[i]));
      }
    }
  }
};

// Two sides take turns, until neither has a step left to take.
__device__ int take_steps(const Problem& problem, const Four* matrix, Lane& lane) {
  __shared__ Offer risers[SET_WARPS], fallers[SET_WARPS];
  __shared__ int lowests[SET_WARPS];
  constexpr int N_LANES = SET_WARPS * WARP;
  const int warp = threadIdx.x / WARP, n_sides = problem.n_sides;
  const float64 gap = problem.gap, per_gap = 1 / gap;
  const float32 target = greater(GAP_SHARE, problem.tolerance / 2 * per_gap);
  const int limit =
      lesser<int64>(STEPS_A_PLACE * LANE_PLACES * N_LANES, problem.most_steps - problem.n_steps);
  int n_steps = 0;
  for (int n_idle = 0, turn = 0; n_steps < limit && n_idle < n_sides; turn++) {
    const bool is_called = ((threadIdx.x ^ turn) & (n_sides - 1)) == 0;
    lowests[warp] = lane.offer_riser(is_called, risers[warp]);
    const Offer riser = best_of(risers);
    const Four rising = matrix[(riser.key & PLACE_MASK) * N_LANES + threadIdx.x];
    int lowest = lowests[0];
#pragma unroll
    for (int other = 1; other < SET_WARPS; other++) lowest = greater(lowest, lowests[other]);
    if (!(value_of(riser.key) + value_of(lowest) >= target)) {  // Nobody's key reads as NaN.
      n_idle++;
      __syncthreads();
      continue;
    }
    lane.offer_faller(is_called, riser, rising, fallers[warp]);
    const Offer faller = best_of(fallers);
    const Four falling = matrix[(faller.key & PLACE_MASK) * N_LANES + threadIdx.x];
    const float64 wanted = gap * ((riser.pull - faller.pull) / faller.curvature);
    const float64 step = lesser(wanted, lesser(riser.room, faller.room));
    lane.move(riser, faller, step);
    const REAL scaled = step * per_gap;
#pragma unroll
    for (int i = 0; i < LANE_PLACES; i++) lane.pulls[i] -= scaled * (rising.at[i] - falling.at[i]);
    n_steps++, n_idle = 0;
  }
  return greater(n_steps, 1);
}

// Lists the changes in the order of their places, so that sums over them are repeatable.
__device__ int list_changes(const Batch& batch, int64 set, const float64* changes) {
  __shared__ int counts[SET_WARPS];
  int count = 0, before = 0;
#pragma unroll
  for (int i = 0; i < LANE_PLACES; i++) {
    const uint32 votes = __ballot_sync(WHOLE_WARP, changes[i] != 0);
    count += __popc(votes), before += __popc(votes & ((1u << threadIdx.x % WARP) - 1));
  }
  counts[threadIdx.x / WARP] = count;
  __syncthreads();
  int total = 0;
  for (int warp = 0; warp < SET_WARPS; warp++) {
    total += counts[warp];
    if (warp < threadIdx.x / WARP) before += counts[warp];
  }
#pragma unroll
  for (int i = 0; i < LANE_PLACES; i++) {
    if (changes[i] == 0) continue;
    batch.changed[set + before] = Lane::place(i), batch.changes[set + before] = changes[i];
    before++;
  }
  return total;
}

extern "C" __global__ void __launch_bounds__(SET_WARPS * WARP) solve(const Batch batch) {
  const int index = batch.active[blockIdx.x];
  Problem& problem = batch.problems[index];
  if (problem.status > RUNNING) return;
  const int64 set = index * batch.set_size;
  const REAL* matrix = batch.matrices + set * batch.set_size;
  const float64 level = problem.levels[threadIdx.x % problem.n_sides];
  Lane lane;
  float64 changes[LANE_PLACES];
#pragma unroll
  for (int i = 0; i < LANE_PLACES; i++) {
    const int member = batch.members[set + Lane::place(i)];
    const int64 variable = problem.first + member;
    const float64 bound = member == NOBODY ? 0 : problem.C * batch.weights[variable];
    lane.floors[i] = lesser(bound, 0.0), lane.ceilings[i] = greater(bound, 0.0);
    lane.set(i, changes[i] = member == NOBODY ? 0 : batch.coefficients[variable]);
    lane.pulls[i] = member == NOBODY ? 0 : (batch.pulls[variable] - level) / problem.gap;
    lane.diagonal[i] = matrix[Lane::place(i) * (batch.set_size + 1)];
  }
  int n_steps = 0;
  if (problem.status == RUNNING) {
    n_steps = take_steps(problem, reinterpret_cast<const Four*>(matrix), lane);
#pragma unroll
    for (int i = 0; i < LANE_PLACES; i++) {
      changes[i] = lane.values[i] - changes[i];
      if (changes[i] == 0) continue;
      batch.coefficients[problem.first + batch.members[set + Lane::place(i)]] = lane.values[i];
    }
  }
  const int n_changed = list_changes(batch, set, changes);
  if (threadIdx.x == 0) problem.n_changed = n_changed, problem.n_steps += n_steps;
}
