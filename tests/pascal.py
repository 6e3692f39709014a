"""A modern GPU restricted to what a 4 GB Pascal card offers, for `pytest -m gpu --pascal`."""

from breakeven.cuda import cupy_api, program

ARCHITECTURE, SHARED_BYTES, TOTAL_BYTES = 61, 48 << 10, 4 << 30


def compile_to_ptx(patch):
    """The driver compiles Pascal's PTX for any later GPU. Making it takes the `cuda12` extra."""
    from cupy.cuda import nvrtc

    def options(source, architecture, real=program._options):
        return tuple(option.replace("=sm_", "=compute_") for option in real(source, architecture))

    patch.setattr(program, "_options", options)
    patch.setattr(nvrtc, "getCUBIN", nvrtc.getPTX)


def install(patch):
    def start(card, index, real=cupy_api.CudaDevice.__init__):
        real(card, index)
        card.architecture, card.float64_slowdown = ARCHITECTURE, 32
        # The driver then refuses a launch that asks for more, and CuPy an allocation.
        card.shared_bytes, card.total_bytes = SHARED_BYTES, TOTAL_BYTES
        card.xp.get_default_memory_pool().set_limit(TOTAL_BYTES)

    def free_bytes(card):
        return TOTAL_BYTES - card.xp.get_default_memory_pool().used_bytes()

    compile_to_ptx(patch)
    patch.setattr(cupy_api.CudaDevice, "__init__", start)
    patch.setattr(cupy_api.CudaDevice, "free_bytes", free_bytes)
