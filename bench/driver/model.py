"""What a row of the benchmark is, and how its samples are judged."""

import statistics
from dataclasses import dataclass
from enum import Enum, auto

from .build import machine_code
from .programs import Program


class Kind(Enum):
    ONE_THREAD = auto()
    TWO_THREADS = auto()
    SERVER = auto()
    CODE_SIZE = auto()


class Table(Enum):
    PEERS = "Against the peers"
    HEADERS = "Our header against the original"
    GROWTH = "Growth from 1,000 to 1,000,000"
    LOAD = "Growth for each tenfold load"


@dataclass(frozen=True)
class Measure:
    name: str
    """As the program prints it."""
    title: str
    unit: str = "ns"


@dataclass(frozen=True)
class Target:
    """Our figure, over the lowest among the peers, is at most `limit`."""

    ours: Program
    peers: tuple[Program, ...]
    """With none, the limit is on the figure itself."""
    limit: float | None
    """With none, the ratio is only reported."""
    measure: str = "time"
    table: Table = Table.PEERS
    peers_row: str | None = None
    """The row that the peers' figures come from, if not this one."""
    on_page: bool = False
    """Whether docs/benchmarks.md shows it although it is not the row's first target."""


@dataclass(frozen=True)
class Row:
    name: str
    workload: str
    size: int
    iterations: int
    measures: tuple[Measure, ...]
    programs: tuple[Program, ...]
    targets: tuple[Target, ...]
    rounds: int = 7
    kind: Kind = Kind.ONE_THREAD
    once: tuple[Program, ...] = ()
    """Those of the programs that run in the first round only, to save time."""
    on_page: bool = True
    """Whether docs/benchmarks.md and the chart show the row."""
    smoke_iterations: int = 10_000
    """The most that a smoke run makes."""


def timed_row(name: str, title: str, size: int, iterations: int, *targets: Target) -> Row:
    """A row with one measure, `time`. It runs the workload `name` in the targets' programs."""
    ours = [target.ours for target in targets]
    peers = [peer for target in targets for peer in target.peers]
    programs = tuple(dict.fromkeys([*ours, *peers]))
    return Row(name, name, size, iterations, (Measure("time", title),), programs, targets)


@dataclass(frozen=True)
class Figure:
    samples: tuple[float, ...]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """Half the interquartile range, as a fraction of the median."""
        if len(self.samples) < 2 or self.median == 0:
            return 0.0
        low, _, high = statistics.quantiles(self.samples, method="inclusive")
        return (high - low) / 2 / self.median


Figures = dict[tuple[str, str, str], Figure]
"""By the row's name, the measure's name and the program's label."""


@dataclass(frozen=True)
class Comparison:
    row: Row
    measure: Measure
    target: Target
    ours: Figure | None
    best_peer: tuple[Program, Figure] | None
    complete: bool
    """Whether every program that the target names has run."""
    same_code: bool
    """Both headers gave the same instructions at the same addresses: any difference is noise."""

    @property
    def ratio(self) -> float | None:
        if self.ours is None or self.best_peer is None:
            return None
        return self.ours.median / self.best_peer[1].median

    @property
    def verdict(self) -> str:
        if self.target.limit is None:
            return "reported"
        if self.ours is None or not self.complete:
            return "missing"
        if self.same_code:
            return "met, same code"
        excess = (self.ratio or self.ours.median) / self.target.limit - 1
        noise = self.ours.spread + (self.best_peer[1].spread if self.best_peer else 0)
        if excess <= 0:
            return "met"
        return "missed, within spread" if excess <= noise else "missed"


def _compare(row: Row, target: Target, figures: Figures) -> Comparison:
    measure = next(each for each in row.measures if each.name == target.measure)
    keys = {peer: (target.peers_row or row.name, measure.name, peer.label) for peer in target.peers}
    peers = [(peer, figures[key]) for peer, key in keys.items() if key in figures]
    best = min(peers, key=lambda peer: peer[1].median, default=None)
    ours = figures.get((row.name, measure.name, target.ours.label))
    same_code = target.table is Table.HEADERS and all(
        machine_code(peer.binary) == machine_code(target.ours.binary) for peer in target.peers
    )
    return Comparison(row, measure, target, ours, best, len(peers) == len(target.peers), same_code)


def compare(rows: list[Row], figures: Figures) -> list[Comparison]:
    chosen = {None, *(row.name for row in rows)}
    return [
        _compare(row, target, figures)
        for row in rows
        for target in row.targets
        if target.peers_row in chosen
    ]
