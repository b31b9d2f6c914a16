"""The one thread that touches the network."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread

from ..chat_model import ChatError
from .scheduler import Scheduler

_log = logging.getLogger(__name__)


def closed_error() -> ChatError:
    return ChatError(503, "the embedded model has been shut down. Try again when the gateway is back.")


class ModelThread:
    """Runs commands in the order given, between the scheduler's rounds."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._commands: SimpleQueue[tuple[Callable[[], None], Future[None]]] = SimpleQueue()
        self._stopped: Future[None] | None = None
        self._working = True
        Thread(target=self._work, name="embedded-model", daemon=True).start()

    def submit(self, command: Callable[[], None]) -> Future[None]:
        if self._stopped:
            raise closed_error()
        done = Future[None]()
        done.set_running_or_notify_cancel()  # Later commands count on this one, even if its caller has left.
        self._commands.put((command, done))
        return done

    @property
    def stopped(self) -> bool:
        return self._stopped is not None

    def stop(self) -> Future[None]:
        self._stopped = self._stopped or self.submit(self._finish)
        return self._stopped

    def _finish(self) -> None:
        self._working = False
        self._scheduler.fail_all(closed_error())

    def _work(self) -> None:
        while self._working:
            if self._scheduler.busy and self._commands.empty():
                self._run_round()
            else:
                self._run_command()

    def _run_round(self) -> None:
        try:
            self._scheduler.run_round()
        except Exception as error:  # No caller may be left waiting, whatever went wrong.
            _log.exception("The embedded model's scheduler failed.")
            self._scheduler.fail_all(error)

    def _run_command(self) -> None:
        command, done = self._commands.get()
        try:
            command()
        except Exception as error:
            done.set_exception(error)
        else:
            done.set_result(None)
