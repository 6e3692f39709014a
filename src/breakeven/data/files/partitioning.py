"""Hive's partitioning: folders named `key=value` give the files below them a column."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

import pyarrow as pa

# By column, an array of one categorical value.
PartitionValues: TypeAlias = dict[str, pa.Array]

_NULL, _INTEGER = "__HIVE_DEFAULT_PARTITION__", re.compile(r"-?[0-9]{1,18}")


def partition_values(paths: Sequence[Path], root: Path) -> list[PartitionValues]:
    """For each file, from its folders below `root`. As in pandas, they are integers or text."""
    by_file = [_pairs(path.relative_to(root).parent) for path in paths]
    found: list[PartitionValues] = [{} for _ in paths]
    for key in dict.fromkeys(key for pairs in by_file for key in pairs):
        words = [None if (own := pairs.get(key, _NULL)) == _NULL else own for pairs in by_file]
        column = pa.array(words, pa.string())
        if all(_INTEGER.fullmatch(word) for word in words if word is not None):
            column = column.cast(pa.int64())
        for place, values in enumerate(found):
            values[key] = column[place : place + 1].dictionary_encode()
    return found


def _pairs(folder: Path) -> dict[str, str]:
    parts = (name.partition("=") for name in folder.parts)
    return {unquote(key): unquote(value) for key, mark, value in parts if key and mark}
