"""Events on their way to the supervisor. A thread sends them, so that the training never waits for a reader."""

from __future__ import annotations

import _thread
import collections
import json
import socket
import threading
import time
from typing import Any, Callable

MOST_WAITING = 10_000  # only reached while the supervisor is suspended


class Outbox:
    """Collects events and hands them to `deliver`, together with whatever `poll` adds just before."""

    def __init__(
        self, deliver: Callable[[list[dict[str, Any]]], None], lost: Callable[[], None], period_seconds: float = 0.5
    ) -> None:
        self.poll: Callable[[], None] = lambda: None
        self._deliver, self._lost = deliver, lost
        self._waiting: collections.deque[dict[str, Any]] = collections.deque(maxlen=MOST_WAITING)
        self._sending = threading.Lock()
        self._open = True
        # Not a threading.Thread, which the script could list and try to join.
        _thread.start_new_thread(self._keep_sending, (period_seconds,))

    def emit(self, event: str, **fields: Any) -> None:
        self._waiting.append({"event": event, "time": time.time(), **fields})

    def flush(self) -> None:
        if not self._open or not self._sending.acquire(timeout=2):
            return
        try:
            self.poll()
            self._deliver([self._waiting.popleft() for _ in range(len(self._waiting))])
        except OSError:
            self._open = False
            self._lost()
        finally:
            self._sending.release()

    def close(self) -> None:
        self._open = False

    def _keep_sending(self, period_seconds: float) -> None:
        while self._open:
            time.sleep(period_seconds)
            self.flush()


def connect(port: int, token: str) -> Callable[[list[dict[str, Any]]], None]:
    connection = socket.create_connection(("127.0.0.1", port))
    connection.sendall(token.encode() + b"\n")

    def deliver(events: list[dict[str, Any]]) -> None:
        # An empty batch is sent too: it is how the loss of the supervisor shows.
        connection.sendall(json.dumps(events, default=repr).encode() + b"\n")

    return deliver
