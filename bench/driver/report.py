"""The results as Markdown and as JSON."""

import json
import platform
import re
from pathlib import Path

from .build import CC, execute, succeeds
from .model import Comparison, Figure, Figures, Measure, Row, Table
from .process import CPUS
from .programs import GO_TOOL


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    kernel = platform.release().split("-")[0]
    parts = [model[1] if model else platform.machine(), f"{len(CPUS)} cores", f"Linux {kernel}"]
    tools = {CC[0]: [*CC, "--version"], "rustc": ["rustc", "--version"], "go": [GO_TOOL, "version"]}
    for name, command in tools.items():
        if succeeds(command) and (version := re.search(r"\d+\.\d+[.\d]*", execute(command))):
            parts.append(f"{name} {version[0]}")
    return ", ".join(parts)


def format_value(value: float, unit: str) -> str:
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2
    return f"{value:,.{decimals}f} {unit}".strip()


def _format_figure(figure: Figure | None, measure: Measure) -> str:
    if figure is None:
        return "missing"
    spread = f" ±{figure.spread:.0%}" if len(figure.samples) > 1 else ""
    return format_value(figure.median, measure.unit) + spread


def _table(heading: str, header: list[str], lines: list[list[str]]) -> str:
    """Padded, so that it reads as well in a terminal."""
    widths = [max(map(len, column)) for column in zip(header, *lines, strict=True)]
    rule = ["-" * width for width in widths]
    padded = [" | ".join(map(str.ljust, line, widths)) for line in [header, rule, *lines]]
    return f"### {heading}\n\n" + "".join(f"| {line} |\n" for line in padded)


def _blank_repeats(lines: list[list[str]]) -> list[list[str]]:
    """Leaves a title out where the line above has the same."""
    above = ["", *(line[0] for line in lines)]
    return [
        ["" if title == previous else title, *rest]
        for (title, *rest), previous in zip(lines, above, strict=False)
    ]


def comparison_cells(comparison: Comparison) -> list[str]:
    target = comparison.target
    unit = comparison.measure.unit
    against = ""
    if comparison.best_peer:
        peer, figure = comparison.best_peer
        name = "among 1,000" if target.peers_row else peer.label
        choice = f" (best of {len(target.peers)} peers)" if len(target.peers) > 1 else ""
        against = f"{name}{choice}: {format_value(figure.median, unit)}"
    ours = format_value(comparison.ours.median, unit) if comparison.ours else "missing"
    limit = "" if target.limit is None else format_value(target.limit, "" if target.peers else unit)
    return [
        comparison.measure.title,
        f"{target.ours.label}: {ours}",
        against,
        "" if comparison.ratio is None else f"{comparison.ratio:.2f}",
        limit,
        comparison.verdict,
    ]


def _figure_lines(rows: list[Row], figures: Figures) -> list[list[str]]:
    return [
        [
            measure.title,
            program.label,
            _format_figure(figures.get((row.name, measure.name, program.label)), measure),
        ]
        for row in rows
        for measure in row.measures
        for program in row.programs
    ]


def figures_table(rows: list[Row], figures: Figures) -> str:
    lines = _blank_repeats(_figure_lines(rows, figures))
    return _table("Every figure", ["Work", "Program", "Median"], lines)


def target_tables(comparisons: list[Comparison]) -> list[str]:
    header = ["Work", "Ours", "Against", "Ratio", "Target", "Verdict"]
    tables = []
    for table in Table:
        lines = [comparison_cells(each) for each in comparisons if each.target.table is table]
        if lines:
            tables.append(_table(table.value, header, _blank_repeats(lines)))
    return tables


def as_json(machine: str, rows: list[Row], figures: Figures, comparisons: list[Comparison]) -> str:
    units = {(row.name, each.name): each.unit for row in rows for each in row.measures}
    figure_records = [
        {
            "row": row,
            "measure": measure,
            "program": program,
            "unit": units[row, measure],
            "median": figure.median,
            "spread": figure.spread,
            "samples": figure.samples,
        }
        for (row, measure, program), figure in figures.items()
    ]
    target_records = [
        {
            "row": each.row.name,
            "measure": each.measure.name,
            "program": each.target.ours.label,
            "against": each.best_peer[0].label if each.best_peer else None,
            "against_row": each.target.peers_row or each.row.name,
            "ratio": each.ratio,
            "target": each.target.limit,
            "verdict": each.verdict,
        }
        for each in comparisons
    ]
    document = {"machine": machine, "figures": figure_records, "targets": target_records}
    return json.dumps(document, indent=1) + "\n"
