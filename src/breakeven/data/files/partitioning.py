"""Hive partitioning: a folder named `key=value` adds a column to the files below it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

import pyarrow as pa

# Maps a column's name to a dictionary-encoded array that holds its one value.
PartitionValues: TypeAlias = dict[str, pa.Array]

_NULL, _INTEGER = "__HIVE_DEFAULT_PARTITION__", re.compile(r"-?[0-9]{1,18}")


def partition_values(paths: Sequence[Path], root: Path) -> list[PartitionValues]:
    """Parse each file's folders below `root`. As in pandas, a column holds integers or text."""
    by_file = [_parse_folders(path.relative_to(root).parent) for path in paths]
    results: list[PartitionValues] = [{} for _ in paths]
    for key in dict.fromkeys(key for pairs in by_file for key in pairs):
        texts = [None if (text := pairs.get(key, _NULL)) == _NULL else text for pairs in by_file]
        column = pa.array(texts, pa.string())
        if all(_INTEGER.fullmatch(text) for text in texts if text is not None):
            column = column.cast(pa.int64())
        for index, values in enumerate(results):
            values[key] = column[index : index + 1].dictionary_encode()
    return results


def _parse_folders(folder: Path) -> dict[str, str]:
    pairs = (name.partition("=") for name in folder.parts)
    return {unquote(key): unquote(value) for key, equals, value in pairs if key and equals}
