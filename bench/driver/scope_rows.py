"""The row for scopes, which are held to the cost of a plain spawn and join."""

from dataclasses import replace

from .model import Row, Target, timed_row
from .programs import xco
from .sched_rows import FIBERS


def scope_rows() -> list[Row]:
    scopes = replace(xco("scopes", "xco-sched"), label="xco, scope")
    target = Target(scopes, (replace(FIBERS, label="xco, spawn and join"),), 1.1)
    row = timed_row("spawn", "open a scope, spawn and close", 1, 1_000_000, target)
    return [replace(row, name="scope")]
