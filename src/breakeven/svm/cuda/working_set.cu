// The first stage of a round: measure the gap, and select the working set. cpu/working_set.py
// explains the buckets, and smo.py the maths.
//
// A block takes one problem. Every thread scans some variables, and thread t reports to bucket
// t % n_buckets. With two constraints, even threads and buckets take positive variables, and odd
// ones the negative.

#include "svm/structs.py"

#define INFINITE __longlong_as_double(0x7ff0000000000000LL)
constexpr int SCAN_UNROLL = 4;

struct Violator {
  float64 gradient;
  int variable;
};

// What the test of convergence needs to know about some of one constraint's variables.
struct Summary {
  float64 highest, lowest;   // gradient, in I_up and in I_low
  float64 free_sum, n_free;  // of the free variables' gradients
  float64 sq_alpha;

  __device__ void merge(const Summary& other) {
    highest = greater(highest, other.highest), lowest = lesser(lowest, other.lowest);
    free_sum += other.free_sum, n_free += other.n_free, sq_alpha += other.sq_alpha;
  }

  __device__ Summary shuffle_xor(int distance) const {
    auto get = [=](float64 value) { return __shfl_xor_sync(WHOLE_WARP, value, distance); };
    return {get(highest), get(lowest), get(free_sum), get(n_free), get(sq_alpha)};
  }

  // The mean gradient of the free variables. Without any, the middle of the range that is optimal.
  __device__ float64 bias() const {
    if (n_free) return free_sum / n_free;
    if (highest == -INFINITE) return lowest == INFINITE ? 0 : lowest;
    return lowest == INFINITE ? highest : (highest + lowest) / 2;
  }
};

// Puts a variable first in its bucket. If it is new there, the last one drops out.
__device__ void move_to_front(int32* positions, int variable) {
  if (variable == EMPTY) return;
  int shifted = variable;
  for (int i = 0; i < BUCKET_SIZE; i++) {
    const int held = positions[i];
    positions[i] = shifted, shifted = held;
    if (shifted == variable) return;
  }
}

// Selects the next variables whose initial alpha is not zero, for the gradient to take in.
__device__ void select_initial(const SmoBatch& batch, const BinaryProblem& problem, int32* set) {
  for (int position = threadIdx.x; position < batch.set_size; position += blockDim.x) {
    const int64 variable = problem.n_initialized + position;
    const bool is_nonzero =
        variable < problem.n_variables && batch.alpha[problem.offset + variable] != 0;
    set[position] = is_nonzero ? variable : EMPTY;
  }
}

// Summarises this thread's variables, and finds its strongest violators in I_up and I_low.
__device__ Summary scan(const SmoBatch& batch, const BinaryProblem& problem, Violator& up,
                        Violator& low) {
  const int n_constraints = problem.n_constraints, constraint = threadIdx.x % n_constraints;
  const int start = constraint * problem.n_positive + threadIdx.x / n_constraints;
  const int stop = constraint == n_constraints - 1 ? problem.n_variables : problem.n_positive;
  const int step = blockDim.x / n_constraints;
  Summary summary = {};
  up = {-INFINITE, EMPTY}, low = {INFINITE, EMPTY};
#pragma unroll SCAN_UNROLL
  for (int variable = start; variable < stop; variable += step) {
    const int64 at = problem.offset + variable;
    const float64 alpha = batch.alpha[at], gradient = batch.gradient[at];
    const float64 bound = problem.C * batch.weights[at];
    const bool can_rise = (alpha < bound) | (alpha < 0), can_fall = (alpha > bound) | (alpha > 0);
    if (can_rise & (gradient > up.gradient)) up = {gradient, variable};
    if (can_fall & (gradient < low.gradient)) low = {gradient, variable};
    if (can_rise & can_fall) summary.free_sum += gradient, summary.n_free += 1;
    summary.sq_alpha += alpha * alpha;
  }
  summary.highest = up.gradient, summary.lowest = low.gradient;
  return summary;
}

// Sets the gap, the biases and the status from each constraint's summary.
__device__ void update_status(BinaryProblem& problem, const Summary* summaries) {
  float64 gap = -INFINITE, sq_alpha = 0;
  for (int i = 0; i < problem.n_constraints; i++) {
    gap = greater(gap, summaries[i].highest - summaries[i].lowest);
    sq_alpha += summaries[i].sq_alpha;
    problem.biases[i] = summaries[i].bias();
  }
  problem.gap = gap;
  problem.status = sq_alpha > problem.max_sq_alpha        ? NEEDS_FLOAT64
                   : !(gap >= problem.tolerance)          ? CONVERGED  // or the gap is NaN
                   : problem.n_steps >= problem.max_steps ? OUT_OF_STEPS
                                                          : RUNNING;
}

__device__ void select_violators(const SmoBatch& batch, const BinaryProblem& problem, int index) {
  __shared__ Violator ups[MAX_SELECTION_THREADS], lows[MAX_SELECTION_THREADS];
  __shared__ Summary summaries[MAX_SELECTION_THREADS / WARP][2];  // [warp, constraint]
  Violator up, low;
  Summary summary = scan(batch, problem, up, low);
  ups[threadIdx.x] = up, lows[threadIdx.x] = low;
  // With two constraints, leaving out the last shuffle keeps even and odd threads apart.
  for (int distance = WARP / 2; distance >= problem.n_constraints; distance /= 2) {
    summary.merge(summary.shuffle_xor(distance));
  }
  if (threadIdx.x % WARP < 2) summaries[threadIdx.x / WARP][threadIdx.x % WARP] = summary;
  __syncthreads();

  if (threadIdx.x < problem.n_constraints) {
    for (int i = 1; i < blockDim.x / WARP; i++) summary.merge(summaries[i][threadIdx.x]);
    summaries[0][threadIdx.x] = summary;
  }
  const int n_buckets = batch.set_size / BUCKET_SIZE;
  if (threadIdx.x < n_buckets) {
    for (int other = threadIdx.x + n_buckets; other < blockDim.x; other += n_buckets) {
      if (ups[other].gradient > up.gradient) up = ups[other];
      if (lows[other].gradient < low.gradient) low = lows[other];
    }
    int32* positions = batch.working_set + index * batch.set_size + threadIdx.x * BUCKET_SIZE;
    for (int i = 0; i < BUCKET_SIZE && problem.status == INITIALIZING; i++) positions[i] = EMPTY;
    move_to_front(positions, low.variable);
    move_to_front(positions, up.variable);
  }
  __syncthreads();
  if (threadIdx.x == 0) update_status(batch.problems[index], summaries[0]);
}

extern "C" __global__ void __launch_bounds__(MAX_SELECTION_THREADS)
    select_working_set(const SmoBatch batch, const DotProducts, REAL*, const int32* active) {
  const int index = active[blockIdx.x];
  const BinaryProblem problem = batch.problems[index];
  if (problem.status > RUNNING) return;
  __syncthreads();  // All threads copy the problem before any changes it.
  const int64 set_start = index * batch.set_size;
  if (problem.status == INITIALIZING && problem.n_initialized < problem.n_variables) {
    select_initial(batch, problem, batch.working_set + set_start);
    if (threadIdx.x == 0) batch.problems[index].n_initialized += batch.set_size;
  } else {
    select_violators(batch, problem, index);
  }
  __syncthreads();
  const bool is_active = batch.problems[index].status <= RUNNING;
  for (int i = threadIdx.x; i < batch.set_size; i += blockDim.x) {
    const int variable = batch.working_set[set_start + i];
    const bool is_needed = is_active && variable != EMPTY;
    batch.set_rows[set_start + i] = is_needed ? batch.rows[problem.offset + variable] : EMPTY;
  }
}
