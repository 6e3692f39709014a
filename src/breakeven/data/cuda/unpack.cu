// Arrow columns, as they crossed the bus, become cells of a matrix. Nulls become `missing`.
// Macros: VALUE, the columns' type; CELL, the matrix's type.

// `values` and `validity` are offsets into the packet, which starts with the runs themselves.
struct Context {
  int64 values, validity, first_bit, length, first_row, column;
};

// blockIdx.x picks the run, and the blocks along y share its rows.
extern "C" __global__ void unpack(const uint8* __restrict__ packet, Matrix<CELL> out,
                                  CELL missing) {
  const Context run = reinterpret_cast<const Context*>(packet)[blockIdx.x];
  const VALUE* values = reinterpret_cast<const VALUE*>(packet + run.values);
  const uint8* bitmap = packet + run.validity;
  const int64 stride = int64(gridDim.y) * blockDim.x;
#pragma unroll 4
  for (int64 row = int64(blockIdx.y) * blockDim.x + threadIdx.x; row < run.length; row += stride) {
    const int64 bit = run.first_bit + row;
    const bool valid = !run.validity || (bitmap[bit >> 3] >> (bit & 7) & 1);
    out(run.first_row + row, run.column) = valid ? CELL(values[row]) : missing;
  }
}
