// The threads that work on one node together. TIER says how many rows the node has: for FEW a warp
// holds one in each lane, for SOME it loops, and for MANY a whole block does.

enum Tier { FEW, SOME, MANY, N_TIERS };
constexpr int MOST_THREADS = TIER == MANY ? 1024 : 128;

// The open nodes of one tier. `n_crews` share each one's columns.
struct Queue {
  const int32* nodes;
  int64 n_nodes, n_crews;
  Candidate* candidates;  // [place in the queue, crew]

  // Past `max_features`, the first column that varies is the only one that counts.
  __device__ Candidate& best(int64 place, int max_features) const {
    Candidate *own = candidates + place * n_crews, *best = own;
    for (Candidate* other = own + 1; other < own + n_crews; other++) {
      const bool both_compete = other->slot < max_features && best->slot < max_features;
      const bool by_gain = both_compete && other->gain != best->gain;
      if (by_gain ? other->gain > best->gain : other->slot < best->slot) best = other;
    }
    return *best;
  }
};

namespace crew {

constexpr int AT_ONCE = TIER == FEW ? 1 : TIER == SOME ? 2 : 4;  // rows that a thread reads

__device__ int rank() { return TIER == MANY ? threadIdx.x : lane(); }
__device__ int size() { return TIER == MANY ? blockDim.x : WARP; }
__device__ int place_in_block() { return TIER == MANY ? 0 : threadIdx.x / WARP; }
__device__ int64 number() { return int64(blockIdx.x) * (blockDim.x / size()) + place_in_block(); }
__device__ bool is_first_warp() { return TIER != MANY || threadIdx.x < WARP; }

__device__ void meet() {
  if (TIER == MANY) __syncthreads();
  else __syncwarp();
}

__device__ int least(int value) {
  value = warp_min(value);
  if (TIER != MANY) return value;
  __shared__ int by_warp[WARP];
  __syncthreads();
  if (lane() == 0) by_warp[threadIdx.x / WARP] = value;
  __syncthreads();
  return warp_min(by_warp[lesser<int>(lane(), blockDim.x / WARP - 1)]);
}

__device__ int most(int value) { return -least(-value); }
__device__ bool any(bool vote) { return most(vote); }

// Calls `visit(place, entry, code_of(place, entry))` on whole warps, so some places are past the
// last row, which they repeat.
template <typename CodeOf, typename Visit>
__device__ void for_rows(const Entry* entries, int n_rows, CodeOf code_of, Visit visit) {
  for (uint32 first = rank(); first - lane() < n_rows; first += AT_ONCE * size()) {
    auto place = [=](int i) { return lesser<uint32>(first + i * size(), n_rows - 1); };
    Entry own[AT_ONCE];
    int codes[AT_ONCE];
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) own[i] = entries[place(i)];
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) codes[i] = code_of(place(i), own[i]);
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++) visit(first + i * size(), own[i], codes[i]);
    if (TIER == FEW) break;
  }
}

// The same, with the codes of a column.
template <typename Visit>
__device__ void gather(const Wave& wave, const Entry* entries, int n_rows, int column,
                       Visit visit) {
  const int bits = wave.stripe_bits;
  const uint16* first =
      wave.codes + ((column >> bits) * wave.n_rows << bits) + column % (1 << bits);
  auto code_of = [=](uint32, const Entry& entry) { return first[int64(entry.row) << bits]; };
  for_rows(entries, n_rows, code_of, visit);
}

}  // namespace crew
