"""The table of ratios in docs/benchmarks.md. A run replaces the lines of the rows that it ran."""

import re
from typing import NamedTuple

from .build import BenchError
from .model import Comparison, Table
from .report import comparison_cells

BEGIN = "<!-- begin results: written by bench/run --update-docs -->\n"
END = "<!-- end results -->\n"
HEADER = "| Row | Work | Ours | Against | Ratio |\n|---|---|---|---|---|\n"


class Line(NamedTuple):
    row: str
    work: str
    ours: str
    against: str
    ratio: str


def _shown(of_one_row: list[Comparison]) -> list[Comparison]:
    """The first target and those marked `on_page`; of the steps of a load, the steepest."""
    steps = [each for each in of_one_row if each.target.table is Table.LOAD]
    if steps:
        return [max(steps, key=lambda step: step.ratio or 0)]
    judged = [each for each in of_one_row if each.target.table is not Table.HEADERS]
    return [each for index, each in enumerate(judged) if index == 0 or each.target.on_page]


def _line(comparison: Comparison) -> Line:
    work, ours, against, ratio, _, _ = comparison_cells(comparison)
    return Line(comparison.row.name, work, ours, against, ratio)


def lines_of(comparisons: list[Comparison]) -> list[Line]:
    return [
        _line(shown)
        for name in dict.fromkeys(each.row.name for each in comparisons if each.row.on_page)
        for shown in _shown([each for each in comparisons if each.row.name == name])
    ]


def _split(page: str) -> tuple[str, str, str]:
    before, begin, rest = page.partition(BEGIN)
    results, end, after = rest.partition(END)
    if not begin or not end:
        raise BenchError("docs/benchmarks.md has lost the markers around its results")
    return before, results, after


def read_lines(page: str) -> list[Line]:
    found = re.findall(r"^\| `(.*?)` \|(.*)\|$", _split(page)[1], re.MULTILINE)
    return [Line(row, *map(str.strip, cells.split("|"))) for row, cells in found]


def _hardware(machine: str) -> str:
    return machine.strip().partition(", Linux")[0]


def updated(page: str, machine: str, names: list[str], fresh: list[Line]) -> str:
    """`names` are those of all rows, in order. Lines of rows that no longer exist are dropped."""
    before, results, after = _split(page)
    replaced = {line.row for line in fresh}
    kept = [line for line in read_lines(page) if line.row in names and line.row not in replaced]
    if kept and _hardware(results) != _hardware(machine):
        raise BenchError(f"the other rows are from {_hardware(results)}; run all of them")
    lines = sorted([*kept, *fresh], key=lambda line: names.index(line.row))
    table = "".join(f"| `{row}` | {' | '.join(cells)} |\n" for row, *cells in lines)
    return f"{before}{BEGIN}\n{machine}.\n\n{HEADER}{table}\n{END}{after}"
