"""Messages between a supervisor and its worker: one JSON object a line."""

from __future__ import annotations

import json
import socket
from typing import Any

PROTOCOL = 1
Message = dict[str, Any]


class Channel:
    def __init__(self, end: socket.socket) -> None:
        self._end = end
        self._lines = end.makefile("rb")

    @classmethod
    def of_worker(cls, descriptor: str) -> Channel:
        end = socket.socket(fileno=int(descriptor))
        end.set_inheritable(False)
        return cls(end)

    def send(self, **message: Any) -> None:
        self._end.sendall(json.dumps(message, default=repr).encode() + b"\n")

    def receive(self, seconds: float | None = None) -> Message:
        """Raises ConnectionError once the other process is gone, or else TimeoutError."""
        if seconds != self._end.gettimeout():
            self._end.settimeout(seconds)
        line = self._lines.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError
        message: Message = json.loads(line)
        return message

    def close(self) -> None:
        self._lines.close()
        self._end.close()
