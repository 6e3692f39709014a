// Unpacks chunks of Arrow columns into a matrix, and writes `missing` in place of each null.
// Macros: VALUE is the columns' type, and CELL is the matrix's type.

#include "data/structs.py"

// The chunks' arrays lie at offsets from the address `base`.
// blockIdx.x picks the chunk, and the blocks along y share its rows.
extern "C" __global__ void unpack(const ColumnChunk* chunks, int64 base, Matrix<CELL> out,
                                  CELL missing) {
  const ColumnChunk chunk = chunks[blockIdx.x];
  const uint8* __restrict__ indices = reinterpret_cast<const uint8*>(base + chunk.values);
  const uint8* __restrict__ bitmap = reinterpret_cast<const uint8*>(base + chunk.validity);
  const VALUE* __restrict__ values =
      reinterpret_cast<const VALUE*>(base + (chunk.dictionary ? chunk.dictionary : chunk.values));
  const int64 step = int64(gridDim.y) * blockDim.x;
#pragma unroll 4
  for (int64 row = int64(blockIdx.y) * blockDim.x + threadIdx.x; row < chunk.length; row += step) {
    const int64 bit = chunk.first_bit + row;
    const bool is_valid = !chunk.validity || (bitmap[bit >> 3] >> (bit & 7) & 1);
    const VALUE value = values[chunk.dictionary ? indices[row] : row];
    out(chunk.first_row + row, chunk.column) = is_valid ? CELL(value) : missing;
  }
}
