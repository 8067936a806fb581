"""Starts a pinned program, and reads the measures that it prints."""

import os
import shlex
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .build import BenchError

TIME_LIMIT_SECONDS = 60
CPUS = sorted(os.sched_getaffinity(0))
MEASURED_CPU = CPUS[-1]
OTHER_CPU = CPUS[0]

Process = subprocess.Popen[str]


@contextmanager
def started(command: Sequence[str], cpus: Sequence[int]) -> Iterator[Process]:
    """A process that is killed at the end of the block, or when its time is up."""
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cpus)), *command]
    pipe = subprocess.PIPE
    with subprocess.Popen(pinned, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        limit = threading.Timer(TIME_LIMIT_SECONDS, process.kill)
        limit.start()
        try:
            yield process
        finally:
            limit.cancel()
            process.kill()


def failure(process: Process, problem: str) -> BenchError:
    process.kill()
    _, errors = process.communicate()
    assert isinstance(process.args, list)
    command = shlex.join(map(str, process.args))
    return BenchError(f"{command}: {problem} (status {process.returncode})\n{errors}")


def read_measure(process: Process, name: str) -> float:
    assert process.stdout is not None
    match process.stdout.readline().split():
        case [printed, value] if printed == name:
            return float(value)
        case _:
            raise failure(process, f"did not print its {name}")
