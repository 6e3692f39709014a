// Splits float32 values into pairs of float16, as tensor_cores.py explains.

#pragma STDC FP_CONTRACT OFF

// A float16 is a float32 with 13 fewer bits of mantissa, whose exponent is lower by 112. Scaling by
// a power of two shifts the exponent, and handles subnormal numbers too.
constexpr int DROPPED_BITS = 13;
constexpr float32 EXPONENT_SHIFT = 0x1p112f;

__device__ uint32 to_half(float32 value) {
  const uint32 bits = __float_as_int(value / EXPONENT_SHIFT), sign = bits >> 31 << 15;
  return sign | ((bits & 0x7fffffff) + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS;
}

__device__ float32 from_half(uint32 half) {
  return __int_as_float(half >> 15 << 31 | (half & 0x7fff) << DROPPED_BITS) * EXPONENT_SHIFT;
}

// Takes the given `rows`, or all if that is null. A thread takes one value.
extern "C" __global__ void split_rows(Matrix<const float32> matrix, const int32* rows,
                                      float32 scale, int64 low_part, Matrix<uint16> out) {
  const int64 cell = int64(blockIdx.x) * blockDim.x + threadIdx.x;
  const int64 row = cell / matrix.n_columns, column = cell % matrix.n_columns;
  if (row >= out.n_rows) return;
  const float32 value = matrix(rows ? rows[row] : row, column) * scale;
  const uint32 high = to_half(value), low = to_half(value - from_half(high));
  for (int part = 0; part < 3; part++) {
    out(row, part * matrix.n_columns + column) = part == low_part ? low : high;
  }
}
