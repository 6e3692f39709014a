"""Compiling the kernels for a wheel. The build hook runs this module, with an empty cache."""

import json
import os
import sys

from breakeven.calibration.compilation import compile_all
from breakeven.calibration.small_fits import FAMILIES
from breakeven.compat.numba_target import TARGET_FILE, portable_target
from breakeven.utils.code_cache import kernel_folder


def main(families: list[str]) -> None:
    """Fill the cache with code that any processor of this one's level can run."""
    if unknown := sorted(set(families) - {"all", *FAMILIES}):
        sys.exit(f"There are no kernels named {unknown}. The names are {list(FAMILIES)}.")
    target = portable_target()
    # Numba has started in this process, so these apply only in the new ones that compile.
    os.environ.update(NUMBA_CPU_NAME=target.processor, NUMBA_CPU_FEATURES=target.features)
    compile_all(["cpu"], FAMILIES if "all" in families else families)
    (kernel_folder() / TARGET_FILE).write_text(json.dumps(target))


if __name__ == "__main__":
    main(sys.argv[1:])
