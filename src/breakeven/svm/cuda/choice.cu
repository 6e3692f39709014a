// The first stage of a round: measure the gap, and choose the working set. A block takes one
// problem, and several threads may share a lane. With two sides, odd lanes serve the second.

#include "svm/cuda/layout.cuh"
#include "svm/cuda/similarity.cuh"

constexpr int MOST_THREADS = 1024, SCANNED_AT_ONCE = 4;

struct Extreme {
  float64 pull;
  int variable;
};

struct Tally {
  float64 highest, lowest, free_pulls, n_free, squares;

  __device__ void merge(const Tally& other) {
    highest = greater(highest, other.highest), lowest = lesser(lowest, other.lowest);
    free_pulls += other.free_pulls, n_free += other.n_free, squares += other.squares;
  }

  __device__ Tally from_lane(int distance) const {
    auto get = [=](float64 value) { return __shfl_xor_sync(WHOLE_WARP, value, distance); };
    return {get(highest), get(lowest), get(free_pulls), get(n_free), get(squares)};
  }

  __device__ float64 level() const {
    if (n_free) return free_pulls / n_free;
    if (highest == -UNBOUNDED) return lowest == UNBOUNDED ? 0 : lowest;
    return lowest == UNBOUNDED ? highest : (highest + lowest) / 2;
  }
};

// To the front of its lane. If it is new there, the one at the back leaves.
__device__ void admit(int32* places, int variable) {
  if (variable == NOBODY) return;
  int shifted = variable;
  for (int place = 0; place < LANE_PLACES; place++) {
    const int held = places[place];
    places[place] = shifted, shifted = held;
    if (shifted == variable) return;
  }
}

__device__ void choose_seeds(const Batch& batch, const Problem& problem, int32* members) {
  for (int place = threadIdx.x; place < batch.set_size; place += blockDim.x) {
    const int64 variable = problem.n_seeded + place;
    const bool has_start =
        variable < problem.n_variables && batch.coefficients[problem.first + variable] != 0;
    members[place] = has_start ? variable : NOBODY;
  }
}

__device__ Tally scan(const Batch& batch, const Problem& problem, Extreme& riser, Extreme& faller) {
  const int n_sides = problem.n_sides, side = threadIdx.x % n_sides, step = blockDim.x / n_sides;
  const int stop = side == n_sides - 1 ? problem.n_variables : problem.n_positive;
  Tally tally = {};
  riser = {-UNBOUNDED, NOBODY}, faller = {UNBOUNDED, NOBODY};
#pragma unroll SCANNED_AT_ONCE
  for (int own = side * problem.n_positive + threadIdx.x / n_sides; own < stop; own += step) {
    const int64 variable = problem.first + own;
    const float64 value = batch.coefficients[variable], pull = batch.pulls[variable];
    const float64 bound = problem.C * batch.weights[variable];
    const bool can_rise = (value < bound) | (value < 0), can_fall = (value > bound) | (value > 0);
    if (can_rise & (pull > riser.pull)) riser = {pull, own};
    if (can_fall & (pull < faller.pull)) faller = {pull, own};
    if (can_rise & can_fall) tally.free_pulls += pull, tally.n_free += 1;
    tally.squares += value * value;
  }
  tally.highest = riser.pull, tally.lowest = faller.pull;
  return tally;
}

__device__ void judge(Problem& problem, const Tally* sides) {
  float64 gap = -UNBOUNDED, squares = 0;
  for (int side = 0; side < problem.n_sides; side++) {
    gap = greater(gap, sides[side].highest - sides[side].lowest);
    squares += sides[side].squares;
    problem.levels[side] = sides[side].level();
  }
  problem.gap = gap;
  problem.status = squares > problem.most_squares          ? TOO_NOISY
                   : !(gap >= problem.tolerance)           ? CONVERGED
                   : problem.n_steps >= problem.most_steps ? EXHAUSTED
                                                           : RUNNING;
}

__device__ void choose_violators(const Batch& batch, const Problem& problem, int index) {
  __shared__ Extreme risers[MOST_THREADS], fallers[MOST_THREADS];
  __shared__ Tally tallies[MOST_THREADS / WARP][2];
  Extreme riser, faller;
  Tally tally = scan(batch, problem, riser, faller);
  risers[threadIdx.x] = riser, fallers[threadIdx.x] = faller;
  for (int distance = WARP / 2; distance >= problem.n_sides; distance /= 2) {
    tally.merge(tally.from_lane(distance));
  }
  if (threadIdx.x % WARP < 2) tallies[threadIdx.x / WARP][threadIdx.x % WARP] = tally;
  __syncthreads();

  if (threadIdx.x < problem.n_sides) {
    for (int warp = 1; warp < blockDim.x / WARP; warp++) tally.merge(tallies[warp][threadIdx.x]);
    tallies[0][threadIdx.x] = tally;
  }
  const int n_lanes = batch.set_size / LANE_PLACES;
  if (threadIdx.x < n_lanes) {
    for (int other = threadIdx.x + n_lanes; other < blockDim.x; other += n_lanes) {
      if (risers[other].pull > riser.pull) riser = risers[other];
      if (fallers[other].pull < faller.pull) faller = fallers[other];
    }
    int32* places = batch.members + index * batch.set_size + threadIdx.x * LANE_PLACES;
    for (int place = 0; place < LANE_PLACES && problem.status == SEEDING; place++) {
      places[place] = NOBODY;
    }
    admit(places, faller.variable);
    admit(places, riser.variable);
  }
  __syncthreads();
  if (threadIdx.x == 0) judge(batch.problems[index], tallies[0]);
}

extern "C" __global__ void __launch_bounds__(MOST_THREADS) choose(const Batch batch) {
  const int index = batch.active[blockIdx.x];
  const Problem problem = batch.problems[index];
  if (problem.status > RUNNING) return;
  __syncthreads();  // All have read the problem before anyone changes it.
  const int64 set = index * batch.set_size;
  if (problem.status == SEEDING && problem.n_seeded < problem.n_variables) {
    choose_seeds(batch, problem, batch.members + set);
    if (threadIdx.x == 0) batch.problems[index].n_seeded += batch.set_size;
  } else {
    choose_violators(batch, problem, index);
  }
  __syncthreads();
  const bool is_active = batch.problems[index].status <= RUNNING;
  for (int place = threadIdx.x; place < batch.set_size; place += blockDim.x) {
    const int member = batch.members[set + place];
    const bool is_needed = is_active && member != NOBODY;
    batch.member_rows[set + place] = is_needed ? batch.rows[problem.first + member] : NOBODY;
  }
}
