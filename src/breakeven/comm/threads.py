"""The transport between threads of one process, each of which drives a GPU.

A message to a worker is copied as it is sent, so that workers share no state, as on a cluster.
"""

import traceback
from collections import defaultdict
from concurrent.futures import CancelledError
from copy import deepcopy
from queue import Empty, SimpleQueue
from threading import Event
from typing import Any

from breakeven.comm.local_nccl import LocalNcclReducer
from breakeven.comm.worker import Outcome, WorkerCommunicator, WorkerProgram
from breakeven.utils.threads import POLL_SECONDS, cancellable


class Mailboxes:
    """The queues between one fit's threads."""

    def __init__(self, size: int) -> None:
        self.size, self.cancelled = size, Event()
        # The keys are (sender, receiver).
        self.to_workers = defaultdict[tuple[int, int], SimpleQueue[Any]](SimpleQueue)
        self.to_client = SimpleQueue[tuple[int, Any]]()

    def post(self, sender: int, receiver: int, message: Any) -> None:
        self.to_workers[sender, receiver].put(deepcopy(message))


class ThreadCommunicator(WorkerCommunicator):
    """One thread's communicator."""

    is_one_process, reducer_type = True, LocalNcclReducer

    def __init__(self, mailboxes: Mailboxes, rank: int) -> None:
        self._mailboxes, self.rank, self.size = mailboxes, rank, mailboxes.size

    def send(self, rank: int, message: Any) -> None:
        self._mailboxes.post(self.rank, rank, message)

    def recv(self, rank: int) -> Any:
        while not self._mailboxes.cancelled.is_set():
            try:
                return self._mailboxes.to_workers[rank, self.rank].get(timeout=POLL_SECONDS)
            except Empty:
                continue
        raise CancelledError

    def send_to_client(self, message: Any) -> None:
        if self._mailboxes.cancelled.is_set():
            raise CancelledError
        self._mailboxes.to_client.put((self.rank, message))

    def run_program(self, program: WorkerProgram) -> None:
        """Run the program, and hand its outcome to the client. Its warnings are shown directly."""
        try:
            with cancellable(self._mailboxes.cancelled):
                outcome = Outcome(program(self), None, [], self.bytes_sent)
        except BaseException as error:
            _release_frames(error)
            outcome = Outcome(None, error, [], 0)
        self._mailboxes.to_client.put((self.rank, outcome))


def _release_frames(error: BaseException) -> None:
    """Tracebacks hold the fit's arrays, which a retry may need. Those of its causes become text."""
    traceback.clear_frames(error.__traceback__)
    cause = error.__cause__ or error.__context__
    while cause and cause.__traceback__:
        cause.add_note("".join(traceback.format_tb(cause.__traceback__)))
        cause.__traceback__, cause = None, cause.__cause__ or cause.__context__
