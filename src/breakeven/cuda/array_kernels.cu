// The kernels of array_module.py. Types are chosen at run time, so one variant serves them all.
// All threads take the same branches, and memory bounds the speed.

#include "cuda/array_structs.py"

#pragma STDC FP_CONTRACT OFF

// Calls `use` with a reference to one element, in the operand's own type.
template <typename Use>
__device__ void with_element(const Operand& operand, int64 row, int64 column, Use use) {
  char* at = operand.data + row * operand.row_stride + column * operand.column_stride;
  switch (operand.type) {
    case BOOL: return use(*(bool*)at);
    case INT8: return use(*(int8*)at);
    case INT16: return use(*(int16*)at);
    case INT32: return use(*(int32*)at);
    case INT64: return use(*(int64*)at);
    case UINT8: return use(*(uint8*)at);
    case UINT16: return use(*(uint16*)at);
    case UINT32: return use(*(uint32*)at);
    case UINT64: return use(*(uint64*)at);
    case FLOAT32: return use(*(float32*)at);
    default: return use(*(float64*)at);
  }
}

template <typename T>
__device__ T load(const Operand& operand, int64 row, int64 column = 0) {
  if (!operand.data) return T(operand.scalar);
  T value;
  with_element(operand, row, column, [&](auto& element) { value = T(element); });
  return value;
}

template <typename T>
__device__ void store(const Operand& operand, int64 row, int64 column, T value) {
  with_element(operand, row, column, [&](auto& element) { element = value; });
}

// Calls `use` with a zero of the type to compute in. All integers are computed as int64.
template <typename Use>
__device__ void with_type(int64 type, Use use) {
  type == FLOAT32 ? use(float32(0)) : type == FLOAT64 ? use(float64(0)) : use(int64(0));
}

template <typename T>
__device__ T apply(int64 operation, T a, T b) {
  switch (operation) {
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return a / b;
    case GREATER: return a > b;
    case EQUAL: return a == b;
    case ISINF: return a == a && a - a != 0;
    case ISFINITE: return a - a == 0;
    case EXP: return T(exp(float64(a)));
    default: return a;
  }
}

__device__ inline int64 first_in_grid() { return int64(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ inline int64 grid_size() { return int64(gridDim.x) * blockDim.x; }

extern "C" __global__ void elementwise(const ElementwiseCall call) {
  const int64 n_rows = call.n_rows, n_columns = call.n_columns;
  with_type(call.type, [&](auto zero) {
    using T = decltype(zero);
    // Stepping through rows and columns together spares a division for each element.
    const int64 row_step = grid_size() / n_columns, column_step = grid_size() % n_columns;
    int64 row = first_in_grid() / n_columns, column = first_in_grid() % n_columns;
    while (row < n_rows) {
      const int64 row_of_a = call.rows_of_a.data ? load<int64>(call.rows_of_a, row) : row;
      const T a = load<T>(call.a, row_of_a, column), b = load<T>(call.b, row, column);
      store(call.out, row, column, apply(call.operation, a, b));
      row += row_step, column += column_step;
      if (column >= n_columns) row++, column -= n_columns;
    }
  });
}

// Writes each row's sum, or the index of its first largest value. A thread takes a whole row.
extern "C" __global__ void reduce_rows(int64 finds_argmax, int64 type, int64 n_rows,
                                       int64 n_columns, Operand out, Operand values) {
  with_type(type, [&](auto zero) {
    using T = decltype(zero);
    for (int64 row = first_in_grid(); row < n_rows; row += grid_size()) {
      T sum = 0, largest = 0;
      int64 argmax = 0;
      for (int64 column = 0; column < n_columns; column++) {
        const T value = load<T>(values, row, column);
        sum += value;
        // As in NumPy, the first NaN counts as the largest.
        if (!column || (largest == largest && !(value <= largest))) {
          largest = value, argmax = column;
        }
      }
      finds_argmax ? store(out, row, 0, argmax) : store(out, row, 0, sum);
    }
  });
}

// Writes the entries of a CSR matrix into `out`. A warp takes a row.
extern "C" __global__ void scatter_csr(int64 n_rows, Operand out, Operand data,
                                       const int32* indices, const int64* indptr) {
  with_type(out.type, [&](auto zero) {
    for (int64 row = first_in_grid() / WARP; row < n_rows; row += grid_size() / WARP) {
      for (int64 i = indptr[row] + threadIdx.x % WARP; i < indptr[row + 1]; i += WARP) {
        store(out, row, indices[i], load<decltype(zero)>(data, i));
      }
    }
  });
}
