// The standardization that kernels apply as they read the data.
// Macros: VALUE is the data's type, and REAL is the type that products are computed in.

// One column of the array that `Standardizer.constants` returns. The field type is a macro, so this
// struct cannot be generated from structs.py.
struct alignas(16) ColumnStandardizer {
  REAL shift, factor, offset, fill;

  __device__ REAL operator()(VALUE value) const {
    const REAL x = REAL(value);
    return x == x ? (x - shift) * factor + offset : fill;
  }
};
