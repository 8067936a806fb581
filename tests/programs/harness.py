"""What the drivers of whole programs share: child processes, and ports on loopback."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

PATIENCE = 20  # seconds; only a hang waits this long


def same(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"got {actual!r}, expected {expected!r}")


class Program:
    """A child in a process group of its own, which is killed on leaving the `with` block."""

    def __init__(self, *command: str | Path, stderr: int | None = None) -> None:
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
            bufsize=0,
        )

    def __enter__(self) -> "Program":
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def say(self, text: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(text.encode())

    def line(self) -> str:
        """The next line of output, or "" at its end."""
        assert self.process.stdout
        line = b""
        while not line.endswith(b"\n"):
            if not select.select([self.process.stdout], [], [], PATIENCE)[0]:
                raise TimeoutError(f"no line from {self.process.args!r}, only {line!r}")
            if not (byte := self.process.stdout.read(1)):
                break
            line += byte
        return line.decode()

    def hear(self, *lines: str) -> None:
        for line in lines:
            same(self.line(), line + "\n")

    def exit_status(self) -> int:
        return self.process.wait(PATIENCE)


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    """A port that a listener with SO_REUSEADDR can take, and that nobody else is given."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def connect(port: int) -> socket.socket:
    """Connects as soon as a server that was just started listens."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return socket.create_connection(("127.0.0.1", port), PATIENCE)
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)
