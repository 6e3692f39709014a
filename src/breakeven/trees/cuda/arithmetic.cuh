// Portable exp and log, and counter-based random numbers: the twin of arithmetic.py and rng.py.
//
// The pragma turns off fused multiply-add in every kernel file that includes this header, so that
// its results equal the CPU's bit for bit.
#pragma STDC FP_CONTRACT OFF

constexpr float64 LOG2_E = 1.4426950408889634;
constexpr float64 LN2_HIGH = 0.6931471803691238, LN2_LOW = 1.9082149292705877e-10;
constexpr int64 SQRT_HALF_BITS = 0x3FE6A09E667F3BCD;

__device__ float64 power_of_two(int64 exponent) {
  return __longlong_as_double((exponent + 1023) << 52);
}

__device__ float64 infinity() { return power_of_two(1024); }

__device__ float64 clamp(float64 value, float64 lower, float64 upper) {
  return value < lower ? lower : value > upper ? upper : value;
}

// Clamps the value to [-bound, bound].
__device__ float64 clamp_abs(float64 value, float64 bound) { return clamp(value, -bound, bound); }

__device__ float64 portable_exp(float64 x) {
  x = clamp_abs(x, 700);
  const float64 exponent = rint(x * LOG2_E);
  const float64 remainder = x - exponent * LN2_HIGH - exponent * LN2_LOW;
  float64 series = 0;
  int factorial = 479001600;  // 12!
#pragma unroll
  for (int power = 12; power >= 0; power--) {
    series = series * remainder + 1.0 / factorial;
    factorial /= greater(power, 1);
  }
  return series * power_of_two(int32(exponent));
}

__device__ float64 portable_log(float64 x) {
  const int64 bits = __double_as_longlong(x), exponent = (bits - SQRT_HALF_BITS) >> 52;
  const float64 mantissa = __longlong_as_double(bits - (uint64(exponent) << 52));
  const float64 ratio = (mantissa - 1) / (mantissa + 1);
  float64 series = 0;
#pragma unroll
  for (int power = 19; power > 0; power -= 2) series = series * (ratio * ratio) + 1.0 / power;
  return exponent * LN2_HIGH + (2 * ratio * series + exponent * LN2_LOW);
}

// Returns output number `counter` of the SplitMix64 stream that `key` seeds.
__device__ int64 mix(uint64 key, uint64 counter) {
  uint64 bits = key + (counter + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

// Draws a number in [0, 1).
__device__ float64 uniform(int64 key, int64 counter) {
  return (mix(key, counter) & ((1ll << 53) - 1)) * power_of_two(-53);
}
