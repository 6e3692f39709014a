// CUDA's execution model on one host thread. Blocks run one after another, and each of a block's
// threads is a fiber that runs until it ends or must wait for others.

#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __global__
#define __device__
#define __shared__ static
#define __align__(bytes) alignas(bytes)
#define __launch_bounds__(...)

struct Dim3 {
  unsigned x, y, z;
};
static Dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

constexpr int MAX_THREADS = 1024, LANES = 32, STACK_BYTES = 64 << 10;
enum State { READY, AT_BARRIER, AT_SHUFFLE, ENDED };
enum Status { SUCCESS, WRONG_ARGUMENTS, DEADLOCK, SHUFFLE_FROM_ENDED_LANE };

struct Fiber {
  jmp_buf context;
  char* stack;
  State state;
  unsigned long long offered, shown;  // A shuffle's value, before and after the warp has met.
  bool has_shown;
};

static Fiber fibers[MAX_THREADS];
static jmp_buf scheduler;
static int current;
static Status status;
static void (*body)();
static void** arguments;
static void* dynamic_shared;

static void pause_as(State state) {
  fibers[current].state = state;
  if (!_setjmp(fibers[current].context)) _longjmp(scheduler, 1);
}

static void serve() {
  for (;;) {
    body();
    pause_as(ENDED);
  }
}

// ucontext makes a system call at each switch, so it only starts a fiber.
static void resume(int thread) {
  current = thread;
  threadIdx = {thread % blockDim.x, thread / blockDim.x % blockDim.y,
               thread / (blockDim.x * blockDim.y)};
  Fiber& fiber = fibers[thread];
  if (_setjmp(scheduler)) return;
  if (fiber.stack) _longjmp(fiber.context, 1);
  ucontext_t start;
  getcontext(&start);
  start.uc_stack.ss_sp = fiber.stack = static_cast<char*>(malloc(STACK_BYTES));
  start.uc_stack.ss_size = STACK_BYTES;
  makecontext(&start, serve, 0);
  setcontext(&start);
}

// Wakes threads `first` to `last` if all of them that have not ended wait in `state`.
static bool release(int first, int last, State state) {
  bool any = false;
  for (int thread = first; thread < last; thread++) {
    if (fibers[thread].state != state && fibers[thread].state != ENDED) return false;
    any |= fibers[thread].state == state;
  }
  for (int thread = first; any && thread < last; thread++) {
    fibers[thread].has_shown = fibers[thread].state != ENDED;
    if (fibers[thread].state == ENDED) continue;
    fibers[thread].shown = fibers[thread].offered;
    fibers[thread].state = READY;
  }
  return any;
}

// A missing barrier can go unnoticed in one order of threads, so the order turns at each block.
static void run_block(int n_threads) {
  static bool backwards;
  backwards = !backwards;
  for (int thread = 0; thread < n_threads; thread++) fibers[thread].state = READY;
  for (bool woke = true; woke;) {
    for (int turn = 0; turn < n_threads; turn++) {
      const int thread = backwards ? n_threads - 1 - turn : turn;
      if (fibers[thread].state == READY) resume(thread);
    }
    woke = release(0, n_threads, AT_BARRIER);
    for (int first = 0; first < n_threads; first += LANES) {
      woke |= release(first, first + LANES < n_threads ? first + LANES : n_threads, AT_SHUFFLE);
    }
  }
  for (int thread = 0; thread < n_threads; thread++) {
    if (fibers[thread].state == ENDED) continue;
    status = DEADLOCK;
    free(std::exchange(fibers[thread].stack, nullptr));
  }
}

template <typename T>
T shuffle(T value, int lane) {
  memcpy(&fibers[current].offered, &value, sizeof(T));
  pause_as(AT_SHUFFLE);
  const Fiber& source = fibers[current / LANES * LANES + lane];
  if (!source.has_shown) status = SHUFFLE_FROM_ENDED_LANE;
  memcpy(&value, &source.shown, sizeof(T));
  return value;
}

template <typename... Parameters, size_t... I>
void call(void (*kernel)(Parameters...), std::index_sequence<I...>) {
  kernel(*static_cast<Parameters*>(arguments[I])...);
}

template <auto KERNEL, typename... Parameters>
int launch(void (*)(Parameters...), const Dim3* shape, void** values, const size_t* sizes) {
  const size_t expected[] = {sizeof(Parameters)..., 0};  // `sizes` ends in a zero too.
  for (size_t i = 0; i <= sizeof...(Parameters); i++) {
    if (sizes[i] != expected[i]) return WRONG_ARGUMENTS;
  }
  gridDim = shape[0], blockDim = shape[1], arguments = values, status = SUCCESS;
  body = [] { call(KERNEL, std::index_sequence_for<Parameters...>{}); };
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; blockIdx.z++) {
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++) {
      for (blockIdx.x = 0; blockIdx.x < gridDim.x && !status; blockIdx.x++) {
        run_block(blockDim.x * blockDim.y * blockDim.z);
      }
    }
  }
  return status;
}

}  // namespace emulator

#define EXPORT_KERNEL(name)                                                                     \
  extern "C" int launch_##name(const Dim3* shape, void** values, size_t* sizes, void* shared) { \
    emulator::dynamic_shared = shared;                                                          \
    return emulator::launch<name>(name, shape, values, sizes);                                  \
  }

static void __syncthreads() { emulator::pause_as(emulator::AT_BARRIER); }

static void __syncwarp() { emulator::pause_as(emulator::AT_SHUFFLE); }

template <typename T>
T __shfl_sync(unsigned, T value, int lane) {
  return emulator::shuffle(value, lane);
}

template <typename T>
T __shfl_xor_sync(unsigned, T value, int distance) {
  return emulator::shuffle(value, (emulator::current % emulator::LANES) ^ distance);
}

template <typename T>
T __shfl_up_sync(unsigned, T value, int distance) {
  const int lane = emulator::current % emulator::LANES;
  return emulator::shuffle(value, lane >= distance ? lane - distance : lane);
}

static unsigned __ballot_sync(unsigned, bool vote) {
  emulator::shuffle<unsigned long long>(vote, 0);
  const auto* warp = emulator::fibers + emulator::current / emulator::LANES * emulator::LANES;
  unsigned votes = 0;
  for (int lane = 0; lane < emulator::LANES; lane++) votes |= (warp[lane].shown & 1) << lane;
  return votes;
}

template <typename To, typename From>
To reinterpret(From value) {
  To result;
  memcpy(&result, &value, sizeof(To));
  return result;
}

#define __fdividef(a, b) (float(a) / float(b))
#define __clz(bits) ((bits) ? __builtin_clz(bits) : 32)
#define __ffs __builtin_ffs
#define __popc __builtin_popcount
#define __float_as_int reinterpret<int, float>
#define __int_as_float reinterpret<float, int>
#define __double_as_longlong reinterpret<long long, double>
#define __longlong_as_double reinterpret<double, long long>

static unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; i++) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return result;
}

// Fibers switch only where they wait, so a plain update is atomic.
template <typename T>
T atomicMax(T* address, T value) {
  const T old = *address;
  if (value > old) *address = value;
  return old;
}

template <typename T>
T atomicMin(T* address, T value) {
  return std::exchange(*address, value < *address ? value : *address);
}

template <typename T>
T atomicAdd(T* address, T amount) {
  return std::exchange(*address, *address + amount);
}
