"""The driver's own rules, on made-up figures and stand-in programs."""

import json
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from driver.build import BenchError, Binary
from driver.chart import chart
from driver.measure import measure
from driver.model import Comparison, Figure, Figures, Measure, Row, Table, Target, compare
from driver.page import BEGIN, END, Line, lines_of, read_lines, updated
from driver.programs import Program
from driver.report import as_json, figures_table

OURS, FAST, SLOW = (Program(name, Binary(Path(name), ())) for name in ("xco", "fast", "slow"))
ROW = Row(
    name="row",
    workload="work",
    size=1,
    iterations=1,
    measures=(Measure("time", "a < b"),),
    programs=(OURS, FAST, SLOW),
    targets=(Target(OURS, (SLOW, FAST), 0.5),),
)


def figures(**samples: list[float]) -> Figures:
    return {("row", "time", label): Figure(tuple(each)) for label, each in samples.items()}


def judge(**samples: list[float]) -> Comparison:
    return compare([ROW], figures(**samples))[0]


def run_script(script: str) -> Figures:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "program")
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o700)
        return measure(replace(ROW, programs=(Program("xco", Binary(path, ())),), rounds=2))


class Judging(unittest.TestCase):
    def test_ratio_is_of_medians_against_the_best_peer(self) -> None:
        self.assertEqual(judge(xco=[4, 5, 90], fast=[10], slow=[50]).ratio, 0.5)

    def test_target_is_met_up_to_its_limit_only(self) -> None:
        self.assertEqual(judge(xco=[5], fast=[10], slow=[50]).verdict, "met")
        self.assertEqual(judge(xco=[5.1], fast=[10], slow=[50]).verdict, "missed")

    def test_spread_never_turns_a_miss_into_a_win(self) -> None:
        verdict = judge(xco=[4, 5.1, 6], fast=[10], slow=[50]).verdict
        self.assertEqual(verdict, "missed, within spread")

    def test_target_is_not_met_by_a_peers_absence(self) -> None:
        self.assertEqual(judge(xco=[5], slow=[50]).verdict, "missing")
        self.assertRegex(figures_table([ROW], figures(xco=[5], slow=[50])), r"fast +\| missing")


class Reporting(unittest.TestCase):
    def test_chart_and_json_show_a_loss(self) -> None:
        measured = figures(xco=[30], fast=[10], slow=[50])
        comparisons = compare([ROW], measured)
        picture = ElementTree.fromstring(chart(lines_of(comparisons)))
        self.assertIn("3.00", list(picture.itertext()))
        [target] = json.loads(as_json("", [ROW], measured, comparisons))["targets"]
        self.assertEqual((target["ratio"], target["verdict"]), (3, "missed"))


class Page(unittest.TestCase):
    MACHINE = "Abacus, 2 cores, Linux 6.1"
    OLD = tuple(Line(name, "work", "xco: 1 ns", "peer: 2 ns", "0.50") for name in "ac")
    PAGE = updated(f"above\n{BEGIN}{END}below\n", MACHINE, ["a", "c"], list(OLD))

    def test_a_run_replaces_its_own_rows_and_keeps_the_rest(self) -> None:
        fresh = [self.OLD[0]._replace(row=name, ratio="0.70") for name in "cb"]
        page = updated(self.PAGE, self.MACHINE, ["a", "b", "c"], fresh)
        self.assertEqual(read_lines(page), [self.OLD[0], fresh[1], fresh[0]])
        self.assertRegex(page, r"(?s)\Aabove\n.*\nbelow\n\Z")

    def test_a_row_that_no_longer_exists_is_dropped(self) -> None:
        self.assertEqual(read_lines(updated(self.PAGE, self.MACHINE, ["c"], [])), [self.OLD[1]])

    def test_figures_from_two_machines_are_not_mixed(self) -> None:
        with self.assertRaisesRegex(BenchError, "from Abacus, 2 cores; run all"):
            updated(self.PAGE, "Slide rule, 1 cores, Linux 6.1", ["a", "c"], [self.OLD[0]])

    def test_a_row_can_stay_off_the_page(self) -> None:
        measured = figures(xco=[5], fast=[10], slow=[50])
        self.assertEqual(lines_of(compare([replace(ROW, on_page=False)], measured)), [])

    def test_a_load_is_shown_by_its_steepest_step(self) -> None:
        steps = [(FAST, OURS), (SLOW, FAST)]
        targets = tuple(Target(more, (less,), 2.0, table=Table.LOAD) for more, less in steps)
        measured = figures(xco=[10], fast=[11], slow=[33])
        [line] = lines_of(compare([replace(ROW, targets=targets)], measured))
        self.assertEqual(line.ratio, "3.00")


class Running(unittest.TestCase):
    def test_each_round_gives_a_sample(self) -> None:
        self.assertEqual(run_script("echo time 7"), figures(xco=[7, 7]))

    def test_failed_check_discards_the_measure(self) -> None:
        with self.assertRaisesRegex(BenchError, "wrong sum"):
            run_script("echo time 7; echo wrong sum >&2; exit 1")

    def test_silence_is_a_failure(self) -> None:
        with self.assertRaisesRegex(BenchError, "did not print its time"):
            run_script("true")


if __name__ == "__main__":
    unittest.main()
