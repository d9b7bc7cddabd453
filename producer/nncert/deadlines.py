"""The last resort for a time limit."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_GRACE = 3


@contextmanager
def time_limit(seconds: float, last_words: Callable[[], object], status: int) -> Iterator[None]:
    """End the process if a library call keeps a search from seeing its deadline."""

    def give_up() -> None:
        try:
            last_words()
        except Exception:
            os._exit(2)
        os._exit(status)

    timer = threading.Timer(seconds + _GRACE, give_up)
    if 0 < seconds < threading.TIMEOUT_MAX - _GRACE:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
