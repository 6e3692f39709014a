"""Compiling the kernels for a wheel. The build hook runs this module, with an empty cache."""

import json
import os
import re
import sys
from functools import partial

from breakeven.calibration import gpu_variants
from breakeven.calibration.compilation import compile_all
from breakeven.calibration.small_fits import FAMILIES
from breakeven.compat.numba_target import LEVELS, TARGET_FILE, portable_target
from breakeven.cuda.program import precompile_cubin
from breakeven.utils.code_cache import kernel_folder


def main(words: list[str]) -> None:
    """Fill the cache. `words` are those of `BREAKEVEN_PRECOMPILE`, in docs/installing.md."""
    families = [word for word in words if word in FAMILIES]
    named = [word for word in words if re.fullmatch(r"sm_\d+", word)]
    if unknown := sorted(set(words) - {"all", "cpu", *FAMILIES, *LEVELS, *named}):
        sys.exit(
            f"{unknown[0]!r} is not 'cpu', a name such as 'sm_90', or in {[*FAMILIES, *LEVELS]}."
        )
    families = families or list(FAMILIES)
    architectures = [int(name.removeprefix("sm_")) for name in named] or gpu_variants.ARCHITECTURES
    cubins = [
        partial(precompile_cubin, program, architecture)
        for architecture in (() if "cpu" in words else architectures)
        for program in gpu_variants.programs(families)
    ]
    target = portable_target(*[word for word in words if word in LEVELS][:1])
    # Numba has started in this process, so these apply only in the new ones that compile.
    os.environ.update(NUMBA_CPU_NAME=target.processor, NUMBA_CPU_FEATURES=target.features)
    compile_all(["cpu"], families, cubins)
    (kernel_folder() / TARGET_FILE).write_text(json.dumps(target))


if __name__ == "__main__":
    main(sys.argv[1:])
