"""Staged copies between ordinary host memory and a GPU, at the speed of PCIe.

PCIe is only fast from pinned memory, and pinning costs more than copying. So data goes through a
lasting ring of pinned buffers: threads fill some buffers while the others are in flight.
"""

import threading

import numpy as np

from breakeven.cpu.team import team_size
from breakeven.cuda.copy_threads import run_copy
from breakeven.cuda.cupy_api import CudaDevice
from breakeven.cuda.driver import Driver, Event, check_status
from breakeven.cuda.staged_copy import CopyJob, RingLayout, Segments, new_counters
from breakeven.utils.arrays import address_of, ceil_div

BUFFER_BYTES = 8 << 20
UPLOAD_PIECE_BYTES = 256 << 10
DOWNLOAD_PIECE_BYTES = 1 << 20  # Any less, and threads queue to fault in the same huge page.
MIN_BYTES_PER_THREAD = 512 << 10
# DMA reads data that is still in a core's private cache seven times slower than other memory. So
# short uploads, and those on few threads, use non-temporal stores. The rest are a fifth faster if
# they stay in the shared cache. There each thread ends by reading a filler array, which evicts its
# last writes from its private cache. That saves a tenth of a prediction on 20 MB of input.
MAX_NONTEMPORAL_BYTES = 16 << 20
_MAX_NONTEMPORAL_THREADS = 2
FILLER_BYTES = 3 << 20  # Half as much again as a Xeon core's own cache.
_MAX_UPLOAD_THREADS = 16  # Eight keep up with PCIe 5 only where the host's memory is quiet.
_N_BUFFERS = 6
_CHUNKS_AHEAD = 2


def max_copy_threads(n_bytes: float, is_upload: bool) -> float:
    """The number of threads that a copy of this size can keep busy."""
    if is_upload:
        return min(n_bytes / MIN_BYTES_PER_THREAD, _MAX_UPLOAD_THREADS)
    return n_bytes / max(MIN_BYTES_PER_THREAD, DOWNLOAD_PIECE_BYTES)


class PinnedRing:
    """One GPU's pinned buffers. Copies have a stream of their own, and so overlap kernels."""

    def __init__(self, cuda: CudaDevice, driver: Driver) -> None:
        self._cuda, self._driver = cuda, driver
        self._buffers = cuda.pinned_bytes(_N_BUFFERS * BUFFER_BYTES)
        self._filler = np.ones(FILLER_BYTES, np.uint8)  # Zeros would all share one page.
        self._ready = [driver.new_event() for _ in range(_N_BUFFERS)]
        self._marker = driver.new_event()
        self._ready_handles = np.array([event.handle for event in self._ready], np.int64)
        self._layout = RingLayout(
            address_of(self._buffers),
            address_of(self._ready_handles),
            _N_BUFFERS,
            BUFFER_BYTES,
            _CHUNKS_AHEAD,
            address_of(self._filler),
            FILLER_BYTES,
            driver.new_stream(),
            *map(driver.address, ("cuMemcpyAsync", "cuEventRecord", "cuEventSynchronize")),
        )
        self._next_slot = 0
        self._lock = threading.Lock()

    def upload(self, segments: Segments, destination: int, after: Event | None = None) -> None:
        """Copy once `after` has passed; by default, once the current stream's work is done.

        On return the host memory is free again, and later work on the current stream sees the copy.
        """
        with self._lock:
            self._start(after)
            first_address, n_bytes = int(segments.addresses[0]), segments.n_bytes
            if len(segments.sizes) == 1 and self._is_pinned(first_address, n_bytes):
                self._copy_directly(destination, first_address, n_bytes)
                return
            self._staged_copy(segments, destination, is_upload=True)
            self._marker.record(self._layout.stream)
            self._marker.make_stream_wait(self._cuda.current_stream())

    def download(self, source: int, destination: int, n_bytes: int) -> None:
        """Copy once the current stream's work is done, and return when the data has arrived."""
        with self._lock:
            self._start(None)
            if self._is_pinned(destination, n_bytes):
                self._copy_directly(destination, source, n_bytes)
                return
            self._staged_copy(Segments.single(destination, n_bytes), source, is_upload=False)

    def _staged_copy(self, host: Segments, gpu_address: int, is_upload: bool) -> None:
        n_bytes = host.n_bytes
        n_chunks = ceil_div(n_bytes, self._layout.buffer_bytes)
        size = team_size(max_copy_threads(n_bytes, is_upload), 1)
        # The threads get only their addresses, so these names must keep the arrays alive.
        counters = new_counters(n_chunks)
        columns = [np.ascontiguousarray(column, np.int64) for column in host]
        job = CopyJob(
            is_upload,
            n_bytes <= MAX_NONTEMPORAL_BYTES or size <= _MAX_NONTEMPORAL_THREADS,
            gpu_address,
            n_bytes,
            UPLOAD_PIECE_BYTES if is_upload else DOWNLOAD_PIECE_BYTES,
            self._next_slot,
            address_of(counters),
            len(host.sizes),
            *map(address_of, columns),
        )
        self._next_slot = (self._next_slot + n_chunks) % self._layout.n_buffers
        status = run_copy(size, self._layout, job)
        check_status(status, f"a copy {'to' if is_upload else 'from'} the GPU")

    def _start(self, after: Event | None) -> None:
        if after is None:
            after = self._marker
            after.record(self._cuda.current_stream())
        after.make_stream_wait(self._layout.stream)

    def _is_pinned(self, address: int, n_bytes: int) -> bool:
        return self._cuda.is_pinned(address) and self._cuda.is_pinned(address + n_bytes - 1)

    def _copy_directly(self, destination: int, source: int, n_bytes: int) -> None:
        self._driver.call("cuMemcpyAsync", destination, source, n_bytes, self._layout.stream)
        self._marker.record(self._layout.stream)
        self._marker.wait()
