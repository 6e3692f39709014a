"""The workers of one fit as threads of this process, one for each GPU."""

from contextlib import suppress
from queue import Empty
from threading import Thread
from typing import Any

from breakeven.comm.threads import Mailboxes, ThreadCommunicator
from breakeven.comm.worker import CLIENT, WorkerProgram
from breakeven.distributed.worker_group import WorkerGroup
from breakeven.utils.config import context_for_thread
from breakeven.utils.threads import POLL_SECONDS, raise_if_cancelled


class ThreadGroup(WorkerGroup):
    """A `WorkerGroup` whose `close` waits for its threads, so that their memory is free again."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._mailboxes, self._threads = Mailboxes(size), list[Thread]()

    def start(self, programs: list[WorkerProgram], needed: list[Any]) -> None:
        for rank, program in enumerate(programs):
            arguments = ThreadCommunicator(self._mailboxes, rank).run_program, program
            thread = Thread(target=context_for_thread().run, args=arguments, name="breakeven-gpu")
            thread.start()
            self._threads.append(thread)

    def send(self, rank: int, message: Any) -> None:
        self._mailboxes.post(CLIENT, rank, message)

    def close(self) -> None:
        self._mailboxes.cancelled.set()
        for thread in self._threads:
            thread.join()

    def _receive(self) -> None:
        raise_if_cancelled()
        with suppress(Empty):
            self._handle(*self._mailboxes.to_client.get(timeout=POLL_SECONDS))
