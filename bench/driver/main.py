"""The command line."""

import argparse
import os
import sys
from dataclasses import replace
from fnmatch import fnmatch

from .build import OUT, ROOT, BenchError, build_all
from .chart import chart
from .load import usable_servers
from .measure import measure
from .model import Comparison, Figures, Kind, Row, compare
from .page import lines_of, read_lines, updated
from .programs import ORIGINAL_HEADER
from .report import as_json, describe_machine, figures_table, target_tables
from .rows import all_rows

PAGE = ROOT / "docs/benchmarks.md"
SMOKE_LIMIT = 10_000


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description="Measures xco beside its peers.")
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="a row's name, or a pattern such as 'yield-*'")
    add("--rounds", type=int, metavar="N", help="run each program N times")
    add("--no-peers", action="store_true", help="build and run only the programs that use xco")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--list", action="store_true", help="name the rows, with their programs' arguments")
    mode("--smoke", action="store_true", help="run each program once, briefly, and judge no time")
    mode("--update-docs", action="store_true", help="put the ratios of these rows in docs/")
    arguments = parser.parse_args()
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def _choose_rows(patterns: list[str]) -> list[Row]:
    rows = all_rows()
    for pattern in patterns:
        if not any(fnmatch(row.name, pattern) for row in rows):
            raise BenchError(f"no row matches '{pattern}'; --list names them")
    return [row for row in rows if any(fnmatch(row.name, each) for each in patterns or ["*"])]


def _without_peers(rows: list[Row]) -> list[Row]:
    """A program of ours may also serve as a baseline, so this goes by the binary."""
    ours = {program.binary for row in all_rows() for program in row.programs if program.ours}
    return [
        replace(row, programs=tuple(each for each in row.programs if each.binary in ours))
        for row in rows
    ]


def _smaller(size: int) -> int:
    return size if size < SMOKE_LIMIT else SMOKE_LIMIT // 10


def _shortened(row: Row) -> Row:
    programs = tuple(replace(each, size=_smaller(each.size or row.size)) for each in row.programs)
    iterations = min(row.iterations, row.smoke_iterations)
    return replace(row, size=_smaller(row.size), iterations=iterations, programs=programs, rounds=1)


def _prepare(rows: list[Row]) -> tuple[list[Row], list[str]]:
    """Builds the programs. Returns the rows with only those that can run, and what is missing."""
    unbuilt = build_all(program.binary for row in rows for program in row.programs)
    missing = sorted(f"{binary.needs} (try make deps)" for binary in unbuilt)
    runnable = []
    for row in rows:
        programs = [each for each in row.programs if each.binary not in unbuilt]
        if row.kind is Kind.SERVER:
            programs, lacking = usable_servers(programs)
            missing += lacking
        runnable.append(replace(row, programs=tuple(programs)))
    return runnable, list(dict.fromkeys(missing))


def _smoke(rows: list[Row]) -> int:
    runnable, missing = _prepare(rows)
    in_ci = os.environ.get("CI") == "true"
    failed = in_ci and bool(missing)
    for what in missing:
        print(f"{'not ok' if in_ci else 'skip'} - bench: missing {what}")
    for row in (row for row in runnable if row.programs):
        try:
            measure(_shortened(row))
            print(f"ok - bench {row.name}: every program gets the right result", flush=True)
        except BenchError as error:
            print(f"{error}\nnot ok - bench {row.name}", flush=True)
            failed = True
    return int(failed)


def _update_page(machine: str, comparisons: list[Comparison]) -> None:
    if any(not each.complete or each.ours is None for each in comparisons):
        raise BenchError("a program is missing, so docs/ is left as it was")
    names = [row.name for row in all_rows()]
    page = updated(PAGE.read_text(), machine, names, lines_of(comparisons))
    PAGE.write_text(page)
    PAGE.with_suffix(".svg").write_text(chart(read_lines(page)))


def _benchmark(rows: list[Row], *, update_docs: bool) -> int:
    runnable, missing = _prepare(rows)
    if not ORIGINAL_HEADER:
        print("XCO_ORIGINAL is not set, so the original header is left out", file=sys.stderr)
    for what in missing:
        print(f"missing: {what}", file=sys.stderr)
    figures: Figures = {}
    for number, row in enumerate(runnable, 1):
        print(f"[{number}/{len(runnable)}] {row.name}", file=sys.stderr)
        figures |= measure(row)

    machine = describe_machine()
    comparisons = compare(rows, figures)
    targets = target_tables(comparisons)
    details = figures_table(rows, figures)
    results = "\n".join([f"{machine}.\n", *targets, details])
    (OUT / "results.md").write_text(results)
    (OUT / "results.json").write_text(as_json(machine, rows, figures, comparisons))
    (OUT / "chart.svg").write_text(chart(lines_of(comparisons)))
    # A terminal shows the end, so that is where the headline goes.
    print(details, *reversed(targets), sep="\n")
    print(f"{machine}. Written to {OUT}: results.md, results.json, chart.svg")
    if update_docs:
        _update_page(machine, comparisons)
    return 0


def main() -> int:
    arguments = _parse_arguments()
    try:
        rows = _choose_rows(arguments.rows)
        if arguments.no_peers:
            rows = _without_peers(rows)
        if arguments.list:
            for row in rows:
                print(f"{row.name:24}{row.workload} {row.size} {row.iterations}")
            return 0
        if arguments.smoke:
            return _smoke(rows)
        rows = [replace(row, rounds=arguments.rounds or row.rounds) for row in rows]
        return _benchmark(rows, update_docs=arguments.update_docs)
    except BenchError as error:
        print(f"bench/run: {error}", file=sys.stderr)
        return 1
