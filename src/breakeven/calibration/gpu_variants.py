"""The variants of the CUDA kernels that a wheel holds. Any other one is compiled at first use."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from breakeven.cuda.program import Program
from breakeven.utils.source_digest import PACKAGE

# A GPU runs the code of an earlier one with the same major number. Each adds 40 s to a build.
# sm_86 is here because code for sm_80 would use only half of its float32 units.
ARCHITECTURES = 60, 70, 80, 86, 90, 120
# The folders that hold each family's kernels.
_FOLDERS = {
    "boosting": ("boosting", "trees", "shap"),
    "forest": ("forest", "trees"),
    "pca": ("decomposition",),
    "svm": ("svm",),
    "tables": ("data",),
}


def _all(**choices: Iterable[object]) -> list[dict[str, object]]:
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


_FLAG, _FLOATS = (0, 1), ("float32", "float64")
_NUMBERS = (*_FLOATS, "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
_TABLES = [
    {"TABLE_WIDTH": width, "HAS_SPARE_SHARED": has_spare}
    for width, has_spare in ((32, 1), (16, 1), (16, 0))
]
_PCA_TYPES = _all(VALUE=["float32"], REAL=_FLOATS)
_PCA_TYPES += _all(VALUE=("float64", "int8", "uint8", "int32", "int64"), REAL=["float64"])
_FOREST_GROUPS = _all(TIER=range(3), HAS_SETS=_FLAG, HAS_OPTIONS=[0])
_FOREST_GROUPS += _all(TIER=range(3), HAS_SETS=[1], HAS_OPTIONS=[1])
# The macros of each file that has any.
_VARIANTS: dict[str, Sequence[Mapping[str, object]]] = {
    "boosting/cuda/histograms.cu": _TABLES,
    "boosting/cuda/wide_histograms.cu": _TABLES,
    "data/cuda/unpack.cu": [
        macros
        for macros in _all(VALUE=_NUMBERS, CELL=_NUMBERS)
        if np.can_cast(str(macros["VALUE"]), str(macros["CELL"]))
    ],
    "decomposition/cuda/genotypes.cu": _all(VALUE=["uint8"], REAL=_FLOATS),
    "decomposition/cuda/moments.cu": _PCA_TYPES,
    "decomposition/cuda/multiply.cu": [
        types | shape for types in _PCA_TYPES for shape in _all(WIDTH=(4, 8), TRANSPOSED=_FLAG)
    ],
    "decomposition/cuda/sparse.cu": _PCA_TYPES,
    "decomposition/cuda/standardize.cu": _PCA_TYPES,
    "forest/cuda/partitioner.cu": _FOREST_GROUPS,
    "forest/cuda/splitter.cu": [
        group | {"TAKES_LOGS": logs, "TAKES_MEDIANS": medians}
        for group in _FOREST_GROUPS
        for logs, medians in ((0, 0), (1, 0), (0, 1))
        if group["HAS_OPTIONS"] or not medians
    ],
    "shap/cuda/batch.cu": _all(REAL=_FLOATS),
    "shap/cuda/interventional.cu": _all(REAL=_FLOATS, SPILLS=_FLAG),
    "shap/cuda/path_dependent.cu": _all(REAL=_FLOATS, SPILLS=_FLAG, POINTS=(3, 4), HAS_PAIRS=_FLAG),
    "svm/cuda/decision_function.cu": _all(REAL=_FLOATS),
    "svm/cuda/dot_products.cu": _all(REAL=_FLOATS),
    "svm/cuda/gradient.cu": _all(REAL=_FLOATS),
    "svm/cuda/subproblem.cu": _all(REAL=_FLOATS, SET_WARPS=(1, 2, 4, 8)),
    "svm/cuda/working_set.cu": _all(REAL=_FLOATS),
    "svm/linear/cuda/products.cu": _all(REAL=_FLOATS),
    "trees/cuda/bin_thresholds.cu": _all(REAL=_FLOATS),
    "trees/cuda/binning.cu": _all(REAL=_FLOATS, CODE=("uint8", "uint16", "int32")),
    "trees/cuda/complete_trees.cu": _all(REAL=_FLOATS),
    "trees/cuda/predictor.cu": _all(
        REAL=_FLOATS, WORD=["int32"], STAGED=_FLAG, HAS_SETS=_FLAG, LARGE_TREES=_FLAG
    ),
    "trees/cuda/rare_values.cu": _all(VALUE=_NUMBERS),
}


def programs(families: Iterable[str] = _FOLDERS) -> Iterator[Program]:
    for folder in sorted({"cuda"}.union(*(_FOLDERS[family] for family in families))):
        for path in sorted((PACKAGE / folder).rglob("*.cu")):
            for macros in _VARIANTS.get(path.relative_to(PACKAGE).as_posix(), [{}]):
                yield Program.of(path, macros)
