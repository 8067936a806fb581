"""The rows for xco_sched.h, and their targets."""

from dataclasses import replace

from .model import Kind, Measure, Row, Target, timed_row
from .programs import BARE_EPOLL, BOOST_FIBER, GO, STATE_THREADS, TOKIO, Program, libuv, xco

FIBERS = xco("fibers", "xco-sched")
CORE_SELECT = replace(FIBERS, label="xco, core select", environment=(("BENCH_CORE_SELECT", "1"),))
AT_ONCE = replace(FIBERS, label="xco, at once", environment=(("BENCH_AT_ONCE", "1"),))
TIMERS = xco("timers", "xco-sched")
CHANNEL = replace(xco("channel", "xco-sched"), label="xco, channel")
POST = replace(xco("post", "xco-sched"), label="xco, post")

STACKFUL = (BOOST_FIBER, STATE_THREADS, GO)
WITH_CHANNELS = (BOOST_FIBER, GO, TOKIO)
EVERY_PEER = (*STACKFUL, TOKIO)


def _yield_row(suffix: str, size: int, rounds: int) -> Row:
    title = f"yield among {size:,} fibers"
    row = timed_row("yield", title, size, 300_000, Target(FIBERS, EVERY_PEER, 0.5))
    return replace(row, name=f"yield-{suffix}", rounds=rounds)


def _fiber_rows() -> list[Row]:
    tokio = Target(FIBERS, (TOKIO,), None)
    ping_pong = [
        Target(FIBERS, EVERY_PEER, 0.5),
        Target(FIBERS, (STATE_THREADS,), 1.0),
        Target(FIBERS, WITH_CHANNELS, 0.2),
    ]
    spawn = [Target(FIBERS, STACKFUL, 0.45), Target(FIBERS, (STATE_THREADS,), 1.0), tokio]
    tree = [Target(AT_ONCE, STACKFUL, 0.4), Target(FIBERS, STACKFUL, None, on_page=True), tokio]
    select = [Target(FIBERS, (GO, TOKIO), 0.5), Target(FIBERS, (CORE_SELECT,), 1.0, on_page=True)]
    idle = Row(
        name="idle",
        workload="idle",
        size=50_000,
        iterations=1,
        measures=(
            Measure("resident", "resident memory per idle fiber", "B"),
            Measure("page-tables", "page tables per idle fiber", "B"),
        ),
        programs=(FIBERS, *EVERY_PEER),
        targets=(
            Target(FIBERS, STACKFUL, 1.0, "resident"),
            Target(FIBERS, (BOOST_FIBER, STATE_THREADS), None, "resident"),
        ),
        rounds=1,
    )
    return [
        _yield_row("10", 10, rounds=7),
        _yield_row("1k", 1_000, rounds=7),
        _yield_row("100k", 100_000, rounds=3),
        timed_row("ping-pong", "rendezvous ping-pong", 1, 200_000, *ping_pong),
        timed_row("pipeline", "buffered pipeline", 64, 300_000, Target(FIBERS, EVERY_PEER, 0.6)),
        timed_row("select", "select over 4 queues", 64, 300_000, *select),
        timed_row("spawn", "spawn and join", 1, 200_000, *spawn),
        replace(timed_row("tree", "tree of 100,000 fibers", 100_000, 1, *tree), rounds=3),
        idle,
    ]


def _timer_rows() -> list[Row]:
    target = Target(TIMERS, (libuv("timers"), TOKIO, GO), 0.9)
    fire = timed_row("fire", "arm and fire 1,000,000 timers", 1_000_000, 1, target)
    return [
        timed_row("timeout", "arm and cancel, 100,000 pending", 100_000, 300_000, target),
        timed_row("postpone", "postpone, 100,000 pending", 100_000, 300_000, target),
        replace(fire, rounds=3),
    ]


def _thread_rows() -> list[Row]:
    peers = (libuv("threads"), BOOST_FIBER, TOKIO, GO)
    channel, post = (Target(ours, peers, 1.0, on_page=True) for ours in (CHANNEL, POST))
    stream = (channel, replace(post, limit=0.6))
    rows = [
        timed_row("stream", "stream between two threads", 1024, 300_000, *stream),
        timed_row("wake", "round trip to a sleeping thread", 1024, 200, channel, post),
    ]
    return [replace(row, kind=Kind.TWO_THREADS) for row in rows]


def _server(back_end: str) -> Program:
    environment = (("XCO_IO_BACKEND", back_end),)
    return replace(xco("http", "xco-sched"), label=f"xco, {back_end}", environment=environment)


def _http_row(suffix: str, connections: int, requests: int, limit: float, rounds: int) -> Row:
    ours = (_server("epoll"), _server("io_uring"))
    libraries = (libuv("http"), TOKIO, GO)
    limits = {libraries: limit, (libuv("http"),): 1.0, (BARE_EPOLL,): 1.05}
    title = f"HTTP, {connections:,} connections"
    return Row(
        name=f"http-{suffix}",
        workload="http",
        size=connections,
        iterations=requests,
        measures=(
            Measure("cpu", f"{title}: CPU per request"),
            Measure("rate", f"{title}: requests", "/s"),
            Measure("p99", f"{title}: p99 latency", "ms"),
            Measure("calls", f"{title}: system calls per request", ""),
        ),
        programs=(*ours, *libraries, BARE_EPOLL),
        targets=tuple(
            Target(server, peers, most, "cpu", on_page=peers == libraries)
            for peers, most in limits.items()
            for server in ours
        ),
        rounds=rounds,
        kind=Kind.SERVER,
    )


def sched_rows() -> list[Row]:
    return [
        *_fiber_rows(),
        *_timer_rows(),
        *_thread_rows(),
        _http_row("100", 100, 30_000, 1.0, rounds=7),
        _http_row("10k", 10_000, 80_000, 0.9, rounds=3),
    ]
