from breakeven.interop.patch.estimators import PATCHED_CLASSES as STAND_INS  # noqa: F401  # MOVED
