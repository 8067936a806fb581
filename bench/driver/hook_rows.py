"""The rows for xco_hook.h, and their targets."""

from dataclasses import replace

from .model import Kind, Measure, Row, Target, timed_row
from .programs import c_peer, libuv, with_hiredis, xco


def _redis_row() -> Row:
    fibers = with_hiredis(xco("redis", "xco-hook", shared=True), "xco-hook")
    asynchronous = with_hiredis(libuv("redis"), "hiredis on libuv")
    threads = with_hiredis(c_peer("threads", "threads_redis"), "a thread for each")
    targets = (Target(fibers, (asynchronous,), 1.15), Target(fibers, (threads,), 0.7, on_page=True))
    title = "Redis GET, 100 connections: client CPU per request"
    row = timed_row("redis", title, 100, 50_000, *targets)
    return replace(row, name="hook-redis", kind=Kind.TWO_THREADS)


def _overhead_row() -> Row:
    program = replace(xco("hook", "xco-hook", shared=True), label="xco-hook")
    measures = (
        Measure("call", "added to a call outside a fiber"),
        Measure("mutex", "added to a lock and unlock outside a fiber"),
        Measure("fiber-mutex", "added to a lock and unlock in a fiber"),
    )
    targets = tuple(Target(program, (), 3.0, each.name, on_page=True) for each in measures)
    return Row("hook-overhead", "overhead", 1000, 500_000, measures, (program,), targets)


def hook_rows() -> list[Row]:
    return [_redis_row(), _overhead_row()]
