// Types and helpers that come before every kernel file, since NVRTC has no standard headers.

typedef signed char int8;
typedef short int16;
typedef int int32;
typedef long long int64;
typedef unsigned char uint8;
typedef unsigned short uint16;
typedef unsigned int uint32;
typedef unsigned long long uint64;
typedef float float32;
typedef double float64;

constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = 0xffffffffu;

// A 2-D array with any strides, counted in elements. `matrix_argument` builds it.
template <typename T>
struct Matrix {
  T* data;
  int64 n_rows, n_columns, row_step, column_step;

  __device__ T& operator()(int64 row, int64 column) const {
    return data[row * row_step + column * column_step];
  }
};

template <typename T>
__device__ T lesser(T a, T b) {
  return a < b ? a : b;
}

template <typename T>
__device__ T greater(T a, T b) {
  return a > b ? a : b;
}

// Sums over a warp by butterfly shuffles, so that every lane gets the result.
template <typename T>
__device__ T warp_sum(T value) {
#pragma unroll
  for (int distance = WARP / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(WHOLE_WARP, value, distance);
  }
  return value;
}
