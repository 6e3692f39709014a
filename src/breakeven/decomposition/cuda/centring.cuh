// Macros: VALUE, the data's type; REAL, the type that products are taken in.

// One column of `Centring.constants`.
struct alignas(16) Centring {
  REAL shift, factor, offset, fill;

  __device__ REAL operator()(VALUE value) const {
    const REAL x = REAL(value);
    return x == x ? (x - shift) * factor + offset : fill;
  }
};
