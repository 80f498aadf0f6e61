"""Runs a call that may never return, such as a read of a process that is stuck in a driver."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_Result = TypeVar("_Result")


def in_background(action: Callable[[], _Result]) -> Future[_Result]:
    """On a daemon thread: Python joins an executor's threads at exit, and would hang there."""
    future: Future[_Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(action())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
