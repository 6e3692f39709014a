"""The free memory in an RMM pool, which the driver counts as used.

Importing cuDF makes CuPy allocate through RMM, and users often give RMM most of the GPU as a pool.
"""

import sys
from typing import Any

_N_BISECTIONS = 6


def active_pool(index: int) -> Any:
    """The RMM pool that CuPy allocates from on that GPU, or None. This imports nothing."""
    if not (module := sys.modules.get("rmm.allocators.cupy")):
        return None
    if sys.modules["cupy"].cuda.get_allocator() is not module.rmm_cupy_allocator:
        return None
    resources = sys.modules["rmm"].mr
    resource = resources.get_per_device_resource(index)
    while upstream := getattr(resource, "upstream_mr", None):
        if isinstance(resource, resources.PoolMemoryResource):
            # A pool of managed memory reserves nothing on the GPU.
            return resource if isinstance(upstream, resources.CudaMemoryResource) else None
        resource = upstream
    return None


def spare_bytes(pool: Any, free_outside: int) -> int:
    """The size of the pool's largest free block, or 0 if more than that is free outside the pool.

    RMM does not tell it, so this bisects by allocating. Every try asks for more than the driver
    has left, and so cannot make the pool grow.
    """
    rmm, low, high = sys.modules["rmm"], free_outside, pool.pool_size()
    level = rmm.get_logging_level()
    rmm.set_logging_level(rmm.level_enum.off)  # It would log each failed try as an error.
    try:
        for _ in range(_N_BISECTIONS if low < high else 0):
            size = (low + high + 1) // 2
            try:
                pool.deallocate(pool.allocate(size), size)
                low = size
            except MemoryError:
                high = size
    finally:
        rmm.set_logging_level(level)
    return low if low > free_outside else 0
