"""The rows for the scheduler's mutex, and their targets."""

from dataclasses import replace

from .model import Kind, Row, Target, timed_row
from .programs import BOOST_FIBER, GO, xco

MUTEX = xco("locks", "xco-sched")
PTHREAD = replace(MUTEX, label="pthread", ours=False, environment=(("BENCH_PTHREAD", "1"),))


def _free_row(name: str, threads: int, where: str) -> Row:
    title = f"uncontended lock and unlock, {where}"
    row = timed_row("lock", title, threads, 2_000_000, Target(MUTEX, (PTHREAD,), 1.0))
    return replace(row, name=name)


def _contended_row(workload: str, fibers: int, iterations: int, what: str) -> Row:
    title = f"{what}, {2 * fibers} fibers on two threads"
    row = timed_row(workload, title, fibers, iterations, Target(MUTEX, (BOOST_FIBER, GO), 0.5))
    return replace(row, name=f"lock-{workload}-{2 * fibers}", kind=Kind.TWO_THREADS)


def lock_rows() -> list[Row]:
    return [
        _free_row("lock-alone", 1, "one thread"),
        _free_row("lock", 2, "several threads"),
        _contended_row("contend", 1, 2_000_000, "contended lock"),
        _contended_row("contend", 100, 2_000_000, "contended lock"),
        _contended_row("hold", 100, 100_000, "lock held over a yield"),
    ]
