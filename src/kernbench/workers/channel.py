"""Messages between a supervisor and its worker: one JSON object a line."""

from __future__ import annotations

import json
import socket
from collections.abc import Sequence
from typing import Any

PROTOCOL = 5
"""Raise this with any change to the messages of `ab`, whose workers may be another kernbench."""
Message = dict[str, Any]


class Channel:
    """One end of the socket between a supervisor and its worker."""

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
        """Wait for a message. Raises TimeoutError, or ConnectionError if the other end is gone."""
        if seconds != self._end.gettimeout():
            self._end.settimeout(seconds)
        line = self._lines.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError
        message: Message = json.loads(line)
        return message

    def send_descriptors(self, descriptors: Sequence[int]) -> None:
        """Hand over open files. The other end must have received all earlier messages."""
        socket.send_fds(self._end, [b"\0"], descriptors)

    def receive_descriptors(self, count: int) -> list[int]:
        """Wait for open files. Gives none if the other end is gone."""
        return socket.recv_fds(self._end, 1, count)[1]

    def close(self) -> None:
        self._lines.close()
        self._end.close()
