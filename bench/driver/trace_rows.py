"""What a timeline costs: the same programs with and without XCO_TRACE."""

from dataclasses import replace

from .model import Kind, Measure, Row, Target, timed_row
from .programs import xco


def _traced(topic: str, limit: float | None, measure: str) -> Target:
    plain = replace(xco(topic, "xco-sched"), label="xco, not traced")
    traced = replace(plain, label="xco, traced", environment=(("XCO_TRACE", "/dev/null"),))
    return Target(traced, (plain,), limit, measure)


def trace_rows() -> list[Row]:
    # The yield may cost 40 ns more, which is no ratio. The row has both figures to subtract.
    fibers = _traced("fibers", None, "time")
    yields = timed_row("yield", "yield with a timeline", 10, 300_000, fibers)
    server = _traced("http", 1.05, "cpu")
    http = Row(
        name="trace-http",
        workload="http",
        size=100,
        iterations=30_000,
        measures=(
            Measure("cpu", "HTTP with a timeline: CPU per request"),
            Measure("rate", "HTTP with a timeline: requests", "/s"),
            Measure("p99", "HTTP with a timeline: p99 latency", "ms"),
            Measure("calls", "HTTP with a timeline: system calls per request", ""),
        ),
        programs=(server.ours, *server.peers),
        targets=(server,),
        kind=Kind.SERVER,
    )
    return [replace(yields, name="trace-yield"), http]
