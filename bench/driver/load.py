"""Loads an HTTP server with wrk over loopback, and counts its system calls with perf."""

import functools
import re
import resource
import shutil
import signal
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .build import BenchError, succeeds
from .model import Row
from .process import (
    MEASURED_CPU,
    OTHER_CPU,
    TIME_LIMIT_SECONDS,
    Process,
    failure,
    read_measure,
    started,
)
from .programs import Program

LOOPBACK = "127.0.0.1"
REQUEST = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
REPLY = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, world\n"
COUNT_CALLS = ["perf", "stat", "--field-separator=,", "--event=raw_syscalls:sys_enter"]
MILLISECONDS_IN = {"us": 0.001, "ms": 1.0, "s": 1000.0}


@functools.cache
def can_count_calls() -> bool:
    """Tracepoints need perf, and usually root."""
    return succeeds([*COUNT_CALLS, "true"])


def usable_servers(servers: list[Program]) -> tuple[list[Program], list[str]]:
    """The servers that can be measured on this machine, and what it lacks."""
    if shutil.which("wrk") is None:
        return [], ["wrk (try make deps)"]
    missing = [] if can_count_calls() else ["perf, or the right to use its tracepoints"]
    usable = []
    for server in servers:
        if not server.ours or succeeds(server.command("probe", 1, 1)):
            usable.append(server)
        else:
            missing.append(f"the kernel's support for {server.label}")
    return usable, missing


def _allow_descriptors(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < count:
        raise BenchError(f"this row needs {count} descriptors, and `ulimit -Hn` is {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))


def _check_reply(server: Process, port: int) -> None:
    """wrk does not look at what a reply says. This sends two requests, the second in pieces."""
    address = (LOOPBACK, port)
    with socket.create_connection(address, TIME_LIMIT_SECONDS) as client:
        replies = client.makefile("rb")
        for piece in (REQUEST + REQUEST[:-2], REQUEST[-2:]):
            client.sendall(piece)
            if replies.read(len(REPLY)) != REPLY:
                raise failure(server, "sent a wrong reply")
        replies.close()


def _interrupt(process: Process) -> str:
    """wrk and perf both print their results on SIGINT."""
    process.send_signal(signal.SIGINT)
    return "".join(process.communicate())


def _p99(wrk_output: str) -> float:
    latency = re.search(r"99%\s+([\d.]+)(us|ms|s)", wrk_output)
    if latency is None or "Socket errors" in wrk_output or "Non-2xx" in wrk_output:
        raise BenchError(f"wrk did not get a reply to every request:\n{wrk_output}")
    return float(latency[1]) * MILLISECONDS_IN[latency[2]]


def _tell_perf(perf: Process, command: str) -> None:
    """Returns once perf has acknowledged the command."""
    assert perf.stdin is not None and perf.stdout is not None
    print(command, file=perf.stdin, flush=True)
    if "ack" not in perf.stdout.readline():
        raise failure(perf, f"did not {command}")


@contextmanager
def _attached_perf(server: Process) -> Iterator[Process]:
    command = [*COUNT_CALLS, "--delay=-1", "--control=fd:0,1", f"--pid={server.pid}"]
    with started(command, [OTHER_CPU]) as perf:
        _tell_perf(perf, "disable")
        yield perf


def _calls(perf_output: str) -> int:
    count = re.search(r"^(\d+),,raw_syscalls", perf_output, re.MULTILINE)
    if count is None:
        raise BenchError(f"perf counted nothing:\n{perf_output}")
    return int(count[1])


def load_server(row: Row, program: Program, *, count_calls: bool = False) -> dict[str, float]:
    """Counting slows every call down, so a run gives either the count or the times."""
    _allow_descriptors(row.size + 100)
    command = program.command(row.workload, row.size, row.iterations)
    with ExitStack() as running:
        server = running.enter_context(started(command, [MEASURED_CPU]))
        port = int(read_measure(server, "port"))
        perf = running.enter_context(_attached_perf(server)) if count_calls else None

        limit = f"{TIME_LIMIT_SECONDS}s"
        options = ["-t1", f"-c{row.size}", f"-d{limit}", f"--timeout={limit}", "--latency"]
        url = f"http://{LOOPBACK}:{port}/"
        wrk = running.enter_context(started(["wrk", *options, url], [OTHER_CPU]))

        requests = read_measure(server, "begin")
        if perf:
            _tell_perf(perf, "enable")
        measures = {name: read_measure(server, name) for name in ("cpu", "rate")}
        if perf:
            _tell_perf(perf, "disable")
        measures["p99"] = _p99(_interrupt(wrk))
        _check_reply(server, port)
        return {"calls": _calls(_interrupt(perf)) / requests} if perf else measures
