"""Builds what is stale, and finds out what is not installed."""

import os
import platform
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent.parent
ROOT = BENCH.parent
BUILD = Path(os.environ.get("BUILD") or ROOT / "build").resolve()
OUT = BUILD / "bench"
BIN = OUT / "bin"
LIB = BUILD / "lib"
PLATFORM = ROOT / "platform" / (os.environ.get("PLATFORM") or platform.machine())
CC = shlex.split(os.environ.get("CC") or "cc")
CXX = shlex.split(os.environ.get("CXX") or "c++")


class BenchError(Exception):
    """A program did not build, did not finish, or got a wrong result."""


@dataclass(frozen=True)
class Binary:
    """An executable and the command that makes it."""

    path: Path
    command: tuple[str, ...]
    inputs: tuple[Path, ...] = ()
    """Empty if the command knows for itself when there is nothing to do."""
    probe: tuple[str, ...] = ()
    """A command that fails if `needs` is not there."""
    needs: str = ""
    first: tuple[str, ...] = ()
    """A command that brings `inputs` up to date. Binaries may share one."""


def succeeds(command: Sequence[str]) -> bool:
    if shutil.which(command[0]) is None:
        return False
    return subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL).returncode == 0


def execute(command: Sequence[str]) -> str:
    """Returns the output of a command that has to succeed."""
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode != 0:
        raise BenchError(f"{shlex.join(command)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def machine_code(binary: Binary) -> str:
    return execute(["readelf", "--hex-dump=.text", str(binary.path)])


def _stamp(binary: Binary) -> Path:
    return BIN / f"{binary.path.name}.command"


def _is_fresh(binary: Binary) -> bool:
    try:
        built = binary.path.stat().st_mtime_ns
        newest = max((path.stat().st_mtime_ns for path in binary.inputs), default=built)
        return newest < built and _stamp(binary).read_text() == shlex.join(binary.command)
    except FileNotFoundError:
        return False


def _build(binary: Binary) -> bool:
    if _is_fresh(binary):
        return True
    if binary.probe and not succeeds(binary.probe):
        return False
    execute(binary.command)
    _stamp(binary).write_text(shlex.join(binary.command))
    return True


def build_all(binaries: Iterable[Binary]) -> set[Binary]:
    """Builds the libraries and the binaries. Returns those that lack something to be built with."""
    BIN.mkdir(parents=True, exist_ok=True)
    execute(["make", "-C", str(ROOT), f"BUILD={BUILD}"])
    unique = list(dict.fromkeys(binaries))
    wanted = [each for each in unique if each.first and succeeds(each.probe)]
    for command in dict.fromkeys(each.first for each in wanted):
        execute(command)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        built = list(pool.map(_build, unique))
    return {binary for binary, present in zip(unique, built, strict=True) if not present}
