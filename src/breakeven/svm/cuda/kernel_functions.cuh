// Kernel values from dot products and squared norms. REAL is their float type.

#include "svm/kernel_functions.py"

template <KernelType TYPE>
struct KernelFunction {
  int degree;
  REAL gamma, coef0;

  template <typename Params>
  __device__ KernelFunction(const Params& params)
      : degree(params.degree),
        gamma(params.gamma * (TYPE == RBF ? 1.4426950408889634 : 1)),  // log2(e), for exp2
        coef0(params.coef0) {}

  __device__ REAL operator()(REAL dot, REAL sq_norm, REAL other_sq_norm) const {
    if (TYPE == LINEAR) return dot;
    if (TYPE == RBF) {
      const REAL exponent = gamma * ((dot - sq_norm) + (dot - other_sq_norm));
      return exp2(exponent > 0 ? REAL(0) : exponent);  // Rounding can make a distance negative.
    }
    REAL base = gamma * dot + coef0, power = 1;
    if (TYPE == SIGMOID) return tanh(base);
    for (int bits = degree; bits; bits >>= 1, base *= base) {
      if (bits & 1) power *= base;
    }
    return power;
  }
};

// Calls `body` with a KernelFunction, so that the branch on the kernel's type is outside its loops.
// `params` is a KernelParams or a BinaryProblem.
template <typename Params, typename Body>
__device__ void with_kernel_function(const Params& params, Body body) {
  if (params.kernel_type == RBF) body(KernelFunction<RBF>(params));
  else if (params.kernel_type == LINEAR) body(KernelFunction<LINEAR>(params));
  else if (params.kernel_type == POLY) body(KernelFunction<POLY>(params));
  else body(KernelFunction<SIGMOID>(params));
}
