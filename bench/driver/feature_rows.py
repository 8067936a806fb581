"""The rows for ordinary use: each feature at a small and a large size, beside a baseline."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace

from .build import OUT
from .model import Kind, Row, Table, Target, timed_row
from .programs import GO, ORIGINAL_HEADER, TOKIO, Program, xco

BOTH = (GO, TOKIO)
BRIEF = 50
"""The iterations of a smoke run."""


@dataclass(frozen=True)
class Feature:
    workload: str
    title: str
    """With {} for the size."""
    loads: dict[int, int]
    """The iterations for each size. The first size is the main one."""
    limit: float | None = None
    """On the ratio to the baseline, at the main size. A row with one is shown in docs/."""
    peers: tuple[Program, ...] = ()
    _: KW_ONLY
    hooks: bool = False
    """Whether libc's calls are also timed through the hooks."""
    hooks_limit: float | None = None
    kind: Kind = Kind.ONE_THREAD
    on_page: bool = False
    """Whether docs/ shows the main size although it has no limit."""


def _with(program: Program, name: str, value: str = "1") -> Program:
    return replace(program, environment=(*program.environment, (name, value)))


def _plain(topic: str, label: str = "libc") -> Program:
    """Our program, doing the same work without the feature."""
    return replace(_with(xco(topic, "xco-sched"), "BENCH_PLAIN"), label=label, ours=False)


def _targets(topic: str, baseline: Program | None, each: Feature, *, main: bool) -> list[Target]:
    static, shared = (xco(topic, "xco-sched", shared=choice) for choice in (False, True))
    against = (baseline,) if baseline else each.peers
    targets = [Target(static, against, each.limit if main else None), Target(shared, against, None)]
    if baseline and each.peers:
        targets.append(Target(static, each.peers, None, on_page=True))
    if each.hooks or each.hooks_limit:
        limit = each.hooks_limit if main else None
        hooks = replace(xco(topic, "xco-hook", shared=True), label="xco-hook")
        targets.append(Target(hooks, against, limit, on_page=limit is not None))
    return targets


def _row(each: Feature, size: int, targets: list[Target], *, on_page: bool) -> Row:
    title = each.title.format(f"{size:,}")
    row = timed_row(each.workload, title, size, each.loads[size], *targets)
    name = f"{each.workload}-{size}" if len(each.loads) > 1 else each.workload
    return replace(row, name=name, kind=each.kind, on_page=on_page, smoke_iterations=BRIEF)


def _rows(topic: str, baseline: Program | None, *features: Feature) -> Iterator[Row]:
    """The rows of the program bench/xco/TOPIC. With no baseline, the peers take its place."""
    for each in features:
        for index, size in enumerate(each.loads):
            main = index == 0
            targets = _targets(topic, baseline, each, main=main)
            yield _row(each, size, targets, on_page=main and (each.on_page or bool(each.limit)))


def _wait_rows() -> Iterator[Row]:
    ours = xco("waits", "xco-sched")
    pairs = {1: 200_000, 1_000: 100_000}
    yield from _rows(
        "waits",
        replace(ours, label="xco, plain queues", workload="rally"),
        Feature("rally-deadline", "ping-pong with deadlines, pairs: {}", pairs, 2.0, BOTH),
        Feature("rally-pushed", "ping-pong under a pushed deadline, pairs: {}", pairs, 1.25, BOTH),
        Feature("rally-channel", "ping-pong over channels, pairs: {}", pairs, 3.0, BOTH),
        Feature("rally-semaphore", "ping-pong over semaphores, pairs: {}", pairs),
        Feature("rally-cond", "ping-pong over condition variables, pairs: {}", pairs),
    )
    narrow = replace(ours, label="xco, to 100", size=100)
    for size, limit in ((1_000, 1.5), (20_000, 5.0)):
        fan_out = Feature("fan-out", "fan-out to {} fibers", {size: 100_000}, limit, BOTH)
        yield from (replace(row, name=f"fan-out-{size}") for row in _rows("waits", narrow, fan_out))
    jobs = {1: 2_000, 64: 4_000}
    yield from _rows(
        "waits",
        _plain("waits", "a sleeping thread"),
        Feature("offload", "offload, fibers: {}", jobs, 0.25, (TOKIO,), kind=Kind.TWO_THREADS),
    )
    yield from _rows(
        "waits",
        _plain("waits"),
        Feature("locals", "get a local value, keys: {}", {1: 10**6, 64: 10**6}, hooks=True),
        Feature("sleep", "sleep for {} µs", {20: 200, 2_000: 20}, hooks=True),
    )
    sleeps = {10_000: 500_000, 10: 300}
    title = "CPU per sleep, {} fibers"
    sleepers = Feature("sleepers", title, sleeps, peers=BOTH, hooks=True, on_page=True)
    yield from _rows("waits", None, sleepers)


def _file_rows() -> Iterator[Row]:
    writes, reads = {64: 10_000, 16_384: 1_000}, {4_096: 10_000, 262_144: 1_000}
    lines = {44: 300_000, 2_000: 10_000}
    rows = _rows(
        "files",
        _plain("files"),
        Feature("file-write", "write {} B to a file", writes, 1.5, BOTH, hooks_limit=2.0),
        Feature("file-read", "cached read of {} B", reads, 1.3, BOTH, hooks_limit=2.0),
        Feature("file-open", "open and close a file", {1: 5_000}, 1.75, BOTH, hooks_limit=2.0),
        Feature("line-write", "write a line of {} B to a stream", lines, 0.8, BOTH),
        Feature("line-read", "read a line of {} B from a stream", lines, 0.7, BOTH),
    )
    for row in rows:
        # The files go in the build folder, because /tmp is often in memory.
        programs = (_with(each, "TMPDIR", str(OUT)) for each in row.programs)
        yield replace(row, programs=tuple(programs))


def _system_rows() -> Iterator[Row]:
    trips = {64: 5_000, 16_384: 2_000}
    yield from _rows(
        "system",
        _plain("system", "bare epoll"),
        Feature("socket", "Unix socket round trip, {} B", trips, 1.1, BOTH, hooks_limit=1.4),
        Feature("pipe", "pipe round trip, {} B", trips, hooks=True, on_page=True),
        Feature("datagram", "UDP round trip, {} B", trips, hooks=True, on_page=True),
        Feature("wait-fd", "wait for a descriptor and read, {} B", trips),
    )
    numbers, names = {1: 50_000, 64: 50_000}, {1: 1_000, 64: 1_000}
    connections, children = {1: 1_000, 100: 1_000}, {1: 50, 32: 64}
    two = Kind.TWO_THREADS
    yield from _rows(
        "system",
        _plain("system"),
        Feature("poll", "poll {} pipes", {2: 5_000, 200: 500}, hooks=True),
        Feature("connect", "connect and accept, {} at once", connections, hooks=True, on_page=True),
        Feature("look-up-number", "look up 127.0.0.1, {} at once", numbers, hooks=True, kind=two),
        Feature("look-up-name", "look up localhost, {} at once", names, hooks=True, kind=two),
        Feature("process", "run a child, {} at once", children, hooks=True, kind=two, on_page=True),
        Feature("signal", "catch a signal, listeners: {}", {1: 5_000, 16: 1_000}),
    )


def _wrapper_rows() -> Iterator[Row]:
    calls = {1: 500_000, 100: 500_000}
    return _rows(
        "wrappers",
        _plain("wrappers", "xco, C calls"),
        Feature("hpp-scope", "xco::scope, members: {}", {1: 100_000, 100: 100_000}),
        Feature("hpp-lock", "xco::mutex, {} in turn", calls),
        Feature("hpp-deadline", "xco::deadline, {} deep", calls),
    )


def _event_rows() -> Iterator[Row]:
    static, shared = (xco("wakes", "xco", shared=choice) for choice in (False, True))
    targets = [Target(shared, (static,), None)]
    if ORIGINAL_HEADER:
        for ours in (static, shared):
            original = xco("wakes", "xco", shared=ours is shared, original=True)
            targets.append(Target(ours, (original,), 1.0, table=Table.HEADERS))
    for event in ("latch", "countdown", "notify", "semaphore", "broadcast", "queue"):
        each = Feature(f"core-{event}", f"core {event}, waiters: {{}}", {1: 10**6, 5_000: 10**6})
        yield from (_row(each, size, targets, on_page=False) for size in each.loads)


def feature_rows() -> list[Row]:
    return [*_wait_rows(), *_file_rows(), *_system_rows(), *_wrapper_rows(), *_event_rows()]
