"""Messages between the controller and a worker: one JSON object a line."""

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

    def send(self, **message: Any) -> None:
        self._end.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> Message:
        """Raises ConnectionError once the other process is gone."""
        line = self._lines.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError
        message: Message = json.loads(line)
        return message

    def close(self) -> None:
        self._lines.close()
        self._end.close()
