"""What every transport gives a worker: its peers, and a channel to the client."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from breakeven.comm.communicator import Communicator

CLIENT = -1  # `recv` takes it in place of a rank.


class WorkerCommunicator(Communicator):
    """One worker's communicator. It can also exchange messages with the client."""

    bytes_sent = 0  # to other workers

    def send_to_client(self, message: Any) -> None:
        """Send without waiting, as `send` does."""
        raise NotImplementedError

    def close_reducer(self) -> None:
        """Call this while the reducer's GPU and stream are still the current ones."""
        if reducer := self.reducer:
            reducer.close()
            self.reducer, self.bytes_sent = None, self.bytes_sent + reducer.bytes_sent


# A program runs for a whole fit, as under MPI.
WorkerProgram: TypeAlias = Callable[[WorkerCommunicator], Any]


class Outcome(NamedTuple):
    """A program's last message to the client, with its result or its error."""

    result: Any
    error: BaseException | None
    warnings: list[Warning]
    bytes_sent: int  # These went to other workers.
