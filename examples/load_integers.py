"""Copy 100 million integers to the GPU and back, and print the transfer rates.

Usage: python load_integers.py [COUNT]
"""

import sys
import time

import numpy as np

import breakeven as be

values = np.arange(int(sys.argv[1]) if sys.argv[1:] else 100_000_000, dtype=np.int32)
try:
    be.to_host(be.to_device(values))  # The first copy starts the GPU and allocates buffers.
except RuntimeError as error:
    sys.exit(f"This example needs a GPU: {error}")

start = time.perf_counter()
on_gpu = be.to_device(values)
last = int(on_gpu[-1])  # Reading a value waits for the copy.
middle = time.perf_counter()
back = be.to_host(on_gpu)
end = time.perf_counter()

print(f"to the GPU: {values.nbytes / (middle - start) / 1e9:.1f} GB/s, ending in {last:,}")
print(f"and back: {values.nbytes / (end - middle) / 1e9:.1f} GB/s")
print(f"unchanged: {np.array_equal(back, values)}")
