"""Having a cluster's workers read a table's files, so that its rows never cross the client.

Parquet and PLINK files are streamed, as sharding.py arranges. Those of any other format become
partitions in the workers' memory, since text must be read before its rows and types are known.
"""

from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from breakeven.comm.warnings import recorded_warnings
from breakeven.data.arrow import ArrowSource
from breakeven.data.files import formats
from breakeven.data.files.file_set import FileSet
from breakeven.data.fragments import is_index_name
from breakeven.data.inputs import as_source
from breakeven.data.source import Source
from breakeven.data.table import Table
from breakeven.distributed.workers import list_workers
from breakeven.utils.arrays import ceil_div
from breakeven.utils.config import config

_STREAMED = formats.PARQUET, formats.PLINK
_MAPPED = formats.ARROW, formats.NUMPY  # A task can read a part of such a file alone.


def can_read_on_workers(client: Any, X: Any) -> bool:
    """Whether X is a table of such files, which every worker sees as the client did."""
    files = X._files if isinstance(X, Table) else None
    if files is None or files.format_name in _STREAMED or not X.columns:
        return False
    if any(map(is_index_name, X.columns)):  # A partition would take that column for an index.
        return False
    # Only a process that reads all the files can check that their units agree.
    if files.options.strip_units and files.files[1:]:
        return False
    addresses = [worker.address for worker in list_workers(client)]
    answers = client.run(files.are_present, workers=addresses, on_error="return")
    return all(answer is True for answer in answers.values())


def submit_reads(client: Any, files: FileSet, columns: list[str]) -> tuple[list[Any], list[Any]]:
    """Start reading. Return the futures of the partitions, and of the readers' lists of warnings.

    With fewer files than workers, each file is cut into several partitions.
    """
    workers, submit = list_workers(client), partial(client.submit, pure=False)
    n_parts, n_threads = ceil_div(len(workers), len(files.files)), min(w.threads for w in workers)
    n_reads, n_cuts = (n_parts, 1) if files.format_name in _MAPPED else (1, n_parts)
    reads = [
        submit(partial(_read, files._replace(files=[file]), columns, n_threads, part, n_reads))
        for file in files.files
        for part in range(n_reads)
    ]
    parts = [submit(_cut, read, part, n_cuts) for read in reads for part in range(n_cuts)]
    return parts, [submit(itemgetter(1), read) for read in reads]


def _read(
    file: FileSet, columns: list[str], n_threads: int, part: int, n_parts: int
) -> tuple[Any, list[Warning]]:
    with config(n_threads=n_threads, progress=False), recorded_warnings() as warnings:
        source = Table(file.open()).select(columns)._source
        warnings.clear()  # The client opened the file too, and has shown these.
        return _load_part(source, part, n_parts), warnings


def _cut(read: tuple[Any, list[Warning]], part: int, n_parts: int) -> Any:
    return read[0] if n_parts == 1 else _load_part(as_source(read[0]), part, n_parts)


def _load_part(source: Source, part: int, n_parts: int) -> Any:
    """Load one of so many equal parts of the rows, as an Arrow table or a matrix."""
    # A mere view of some rows would take all the others along to another worker.
    if n_parts > 1:
        source = source.take(np.arange(*(source.n_rows * i // n_parts for i in (part, part + 1))))
    if isinstance(source, ArrowSource):
        empty = pa.schema(zip(source.names, source.types, strict=True)).empty_table()
        tables = [table for table in source.tables(max(source.n_rows, 1)) if len(table)]
        return pa.concat_tables(tables or [empty]).replace_schema_metadata()
    blocks = [block.values for block in source.blocks()]
    blocks = blocks or [np.empty((0, source.n_columns), source.dtype)]
    return scipy.sparse.vstack(blocks, "csr") if source.is_sparse else np.concatenate(blocks)
