"""The row for work that several threads share."""

from dataclasses import replace

from .model import Kind, Row, Target, timed_row
from .programs import GO, TOKIO, xco


def spread_rows() -> list[Row]:
    ours = xco("spread", "xco-sched")
    alone = replace(ours, label="xco, one core", environment=(("BENCH_ONE_CORE", "1"),))
    targets = [Target(ours, (GO, TOKIO), 0.8), Target(ours, (alone,), 0.55, on_page=True)]
    row = timed_row("uneven", "100,000 uneven jobs on two cores", 100_000, 1, *targets)
    return [replace(row, kind=Kind.TWO_THREADS)]
