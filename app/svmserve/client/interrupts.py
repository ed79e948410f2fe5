"""Ctrl-C between a request and its answer, when the server already acts on it and only the answer says how."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


@contextmanager
def postponed_once_sent() -> Iterator[dict[str, Any]]:
    """httpx's arguments for a request that Ctrl-C stops only until it is sent. After that it acts at the block's end.

    A second Ctrl-C acts at once.
    """
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield {}
        return
    caught: list[FrameType | None] = []

    def postpone(_: int, frame: FrameType | None) -> None:
        caught.append(frame)
        signal.signal(signal.SIGINT, usual)

    def trace(event: str, _: object) -> None:
        if event.endswith("receive_response_headers.started") and not caught:
            signal.signal(signal.SIGINT, postpone)

    try:
        yield {"extensions": {"trace": trace}}
    finally:
        signal.signal(signal.SIGINT, usual)
        if caught:
            usual(signal.SIGINT, caught[0])
