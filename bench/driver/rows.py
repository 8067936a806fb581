"""Finds the rows. A file TOPIC_rows.py in this folder lists its own in a function TOPIC_rows()."""

from importlib import import_module
from pathlib import Path

from .build import BenchError
from .model import Row

FIRST = ["core_rows", "sched_rows"]
"""The other topics follow these in alphabetical order."""


def all_rows() -> list[Row]:
    topics = sorted(path.stem for path in Path(__file__).parent.glob("*_rows.py"))
    rows: list[Row] = []
    for topic in dict.fromkeys([*FIRST, *topics]):
        for row in getattr(import_module(f".{topic}", __package__), topic)():
            if any(row.name == each.name for each in rows):
                raise BenchError(f"{topic}.py defines a second row named '{row.name}'")
            rows.append(row)
    return rows
