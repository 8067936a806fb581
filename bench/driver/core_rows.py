"""The rows for xco.h, and their targets."""

from dataclasses import replace

from .model import Kind, Measure, Row, Table, Target, timed_row
from .programs import (
    BOOST_CONTEXT,
    BOOST_CONTEXT_SO,
    COROSENSEI,
    ORIGINAL_HEADER,
    SWAPCONTEXT,
    Program,
    inlined,
    libuv,
    weight,
    xco,
)

FEW = 1_000
MANY = 1_000_000

# How much dearer an operation may be among MANY than among FEW, and still count as flat or as
# logarithmic. Each is twice the growth in steps, for the caches that MANY do not fit in.
FLAT = 2.0
LOGARITHMIC = 4.0


def _builds(
    topic: str, libraries: list[str], measures: list[str]
) -> tuple[list[Program], list[Target]]:
    """A program in every linkage and under both headers, and the targets between the headers."""
    programs = []
    targets = []
    for library in libraries:
        for shared in (False, True):
            ours = xco(topic, library, shared=shared)
            programs.append(ours)
            if ORIGINAL_HEADER:
                original = xco(topic, library, shared=shared, original=True)
                programs.append(original)
                targets += [
                    Target(ours, (original,), 1.0, name, Table.HEADERS) for name in measures
                ]
    return programs, targets


def _switch_row(name: str, title: str, targets: list[Target]) -> Row:
    programs, header_targets = _builds("switch", ["xco", "xco-mt"], ["time"])
    return Row(
        name=name,
        workload=name,
        size=1,
        iterations=400_000,
        measures=(Measure("time", title),),
        programs=(*programs, BOOST_CONTEXT, BOOST_CONTEXT_SO, COROSENSEI, SWAPCONTEXT),
        targets=(*targets, *header_targets),
        rounds=21,
    )


def _switch_rows() -> list[Row]:
    static = xco("switch", "xco")
    threaded = xco("switch", "xco-mt")
    shared = xco("switch", "xco", shared=True)
    originals = [xco("switch", "xco", original=True)] if ORIGINAL_HEADER else []
    boost = (BOOST_CONTEXT,)
    c_abi = (BOOST_CONTEXT, BOOST_CONTEXT_SO, SWAPCONTEXT)
    limit = Target(static, (COROSENSEI,), None, on_page=True)
    through_so = Target(shared, (BOOST_CONTEXT_SO,), 1.05)
    shallow = [Target(static, c_abi, 0.6)]
    shallow += [Target(ours, boost, 0.7) for ours in (static, threaded, *originals)]
    deep = [Target(static, c_abi, 0.9)]
    deep += [Target(ours, boost, 1.05) for ours in (static, threaded, *originals)]
    against_inlined = Target(inlined(static), (COROSENSEI,), 1.3)
    inlined_rows = [
        replace(
            _switch_row(f"{workload}-inlined", f"{title}, inlined", []),
            workload=workload,
            programs=(against_inlined.ours, static, COROSENSEI),
            targets=(against_inlined,),
        )
        for workload, title in [
            ("switch", "switch round trip"),
            ("switch-deep", "switch from three calls deep"),
        ]
    ]
    return [
        _switch_row("switch", "switch round trip", [*shallow, through_so, limit]),
        _switch_row("switch-deep", "switch from three calls deep", [*deep, through_so, limit]),
        *inlined_rows,
        _switch_row("create", "init, run to the end", [Target(static, boost, 1.0), limit]),
    ]


def _growth_rows(workload: str, noun: str, limits: dict[str, tuple[str, float]]) -> list[Row]:
    """The same work among FEW and among MANY. `limits` gives each measure a title and a growth."""
    programs, header_targets = _builds("events", ["xco"], list(limits))
    static = programs[0]
    few_name = f"core-{workload}-1k"
    growth = [
        Target(static, (static,), limit, name, Table.GROWTH, few_name, on_page=True)
        for name, (_, limit) in limits.items()
    ]

    def row(name: str, size: int, targets: list[Target], rounds: int) -> Row:
        measures = tuple(
            Measure(measure, f"core {title}, {size:,} {noun}")
            for measure, (title, _) in limits.items()
        )
        iterations = 50_000 if workload == "timers" else 200_000
        return Row(name, workload, size, iterations, measures, (*programs,), (*targets,), rounds)

    return [
        row(few_name, FEW, header_targets, rounds=21),
        replace(row(f"core-{workload}-1m", MANY, growth, rounds=3), once=tuple(programs[1:])),
    ]


def _heap_row() -> Row:
    target = Target(xco("events", "xco"), (libuv("timers"),), 0.7)
    row = timed_row("heap", f"fire a heap of {MANY:,} timers", MANY, 1, target)
    return replace(row, name="core-heap", rounds=3)


def _size_row() -> Row:
    programs = (weight("xco"), weight("xco-mt"))
    return Row(
        name="code-size",
        workload="",
        size=1,
        iterations=1,
        measures=(Measure("size", "code added by the whole core", "B"),),
        programs=programs,
        targets=tuple(Target(each, (), 16 * 1024, "size", on_page=True) for each in programs),
        rounds=1,
        kind=Kind.CODE_SIZE,
    )


def core_rows() -> list[Row]:
    timers = {name: (f"timer {name}", LOGARITHMIC) for name in ("insert", "cancel", "fire")}
    return [
        *_switch_rows(),
        *_growth_rows("yield", "coroutines", {"time": ("yield", FLAT)}),
        *_growth_rows("ping-pong", "coroutines", {"time": ("ping-pong", FLAT)}),
        *_growth_rows("await", "coroutines", {"time": ("await", FLAT)}),
        *_growth_rows("select", "coroutines", {"time": ("select", FLAT)}),
        *_growth_rows("timers", "timers", timers),
        _heap_row(),
        _size_row(),
    ]
