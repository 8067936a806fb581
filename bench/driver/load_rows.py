"""The rows that compare the scheduler with itself under more load, and those that weigh it."""

from dataclasses import replace
from itertools import pairwise

from .model import Kind, Measure, Row, Table, Target, timed_row
from .programs import Program, xco

LOAD = xco("load", "xco-sched")
MEMORY = xco("memory", "xco-sched")
DESCRIPTORS = xco("descriptors", "xco-sched")

TIDYING_MICROSECONDS = 3_000_000
PAGE_TABLES = "page-tables"


def _among(program: Program, size: int) -> Program:
    return replace(program, label=f"xco, {size:,}", size=size)


def _tenfold_row(name: str, title: str) -> Row:
    loads = [_among(LOAD, size) for size in (100, 1_000, 10_000, 100_000)]
    steps = [Target(more, (less,), 2.0, table=Table.LOAD) for less, more in pairwise(loads)]
    row = timed_row(f"load-{name}", title, 100_000, 50_000, *steps)
    return replace(row, programs=tuple(loads), rounds=3)


def _descriptors_row() -> Row:
    one = replace(DESCRIPTORS, label="xco, one thread", size=1)
    two = replace(DESCRIPTORS, label="xco, two threads", size=2)
    return Row(
        name="descriptors",
        workload="descriptors",
        size=2,
        iterations=10_000,
        measures=(
            Measure("time", "open, use and close a pipe"),
            Measure("bare", "the same with plain system calls"),
        ),
        programs=(one, two),
        targets=(Target(two, (one,), 1.1), Target(two, (one,), None, "bare", on_page=True)),
        kind=Kind.TWO_THREADS,
    )


def _memory_rows() -> list[Row]:
    burst = Row(
        name="burst",
        workload="burst",
        size=200_000,
        iterations=TIDYING_MICROSECONDS,
        measures=(
            Measure("pause", "longest pause after 200,000 fibers have ended", "ms"),
            Measure("left", "memory left after 200,000 fibers have ended", "MiB"),
        ),
        programs=(MEMORY,),
        targets=(Target(MEMORY, (), 1.0, "pause"), Target(MEMORY, (), None, "left", on_page=True)),
        rounds=3,
    )
    deep = Row(
        name="idle-deep",
        workload="deep",
        size=10_000,
        iterations=TIDYING_MICROSECONDS,
        measures=(
            Measure("resident", "resident memory per idle fiber that went 48 KiB deep", "B"),
            Measure(PAGE_TABLES, "page tables per idle fiber that went 48 KiB deep", "B"),
        ),
        programs=(MEMORY,),
        targets=(Target(MEMORY, (), 8 * 1024, "resident"),),
        rounds=1,
    )
    fewer, million = _among(MEMORY, 100_000), _among(MEMORY, 1_000_000)
    crowd = Row(
        name="idle-1m",
        workload="crowd",
        size=1_000_000,
        iterations=1,
        measures=(
            Measure("time", "spawn a fiber that blocks"),
            Measure("resident", "resident memory per idle fiber in a crowd", "B"),
            Measure(PAGE_TABLES, "page tables per idle fiber in a crowd", "B"),
        ),
        programs=(fewer, million),
        targets=(
            Target(million, (fewer,), 1.5),
            Target(million, (), 5 * 1024, "resident", on_page=True),
            Target(million, (), None, PAGE_TABLES, on_page=True),
        ),
        rounds=3,
    )
    return [burst, deep, crowd]


def load_rows() -> list[Row]:
    return [
        _tenfold_row("readers", "wake one of many readers of a pipe"),
        _tenfold_row("waits", "start and end one of many waits on a pipe"),
        _tenfold_row("ops", "read beside many ops submitted in one pass"),
        _tenfold_row("sizes", "spawn with one of many stack sizes"),
        _descriptors_row(),
        *_memory_rows(),
    ]
