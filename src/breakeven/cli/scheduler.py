"""`--scheduler`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, TypeAlias

from typer import Option

from breakeven.distributed.local import import_distributed
from breakeven.utils.config import config

Scheduler: TypeAlias = Annotated[
    str | None, Option(metavar="ADDRESS", help="Use this Dask scheduler's workers.")
]
_SECONDS_TO_CONNECT = 10


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        client = import_distributed().Client(address, timeout=_SECONDS_TO_CONNECT)
    except (ImportError, OSError, ValueError) as error:
        raise ValueError(f"Cannot use --scheduler {address}: {error}") from error
    with client, config(client=client):
        yield
