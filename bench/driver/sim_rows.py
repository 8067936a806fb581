"""The rows for xco_sim.h, and their targets."""

from dataclasses import replace

from .build import BENCH, BIN, CC, OUT, Binary
from .model import Kind, Measure, Row, Target, timed_row
from .programs import Program, c_peer, with_hiredis, xco

SIM = xco("sim", "xco-sim")


def _simulator(name: str) -> Program:
    crate = ("--locked", "--manifest-path", str(BENCH / "peers/simulators/Cargo.toml"))
    target = OUT / "simulators"
    build = ("cargo", "build", "--release", "--all-features", *crate, "--target-dir", str(target))
    command = ("env", "RUSTFLAGS=--cfg madsim", *build)
    probe = ("cargo", "fetch", *crate)
    return Program(name, Binary(target / "release" / name, command, (), probe, "the simulators"))


TURMOIL = _simulator("turmoil")
MADSIM = _simulator("madsim")


def _crowd_row() -> Row:
    few = replace(SIM, label="xco, 10 hosts", size=10)
    return Row(
        name="sim-crowd",
        workload="sim-crowd",
        size=1_000,
        iterations=200_000,
        measures=(
            Measure("time", "simulated round trip among 1,000 hosts"),
            Measure("memory", "memory for 1,000 hosts and 10,000 connections", "MiB"),
        ),
        programs=(SIM, few),
        targets=(Target(SIM, (few,), 3.0), Target(SIM, (), 1024, "memory", on_page=True)),
        rounds=3,
    )


def _seeds_row() -> Row:
    ours = xco("seeds", "xco-sim")
    store = BENCH.parent / "examples/kv"
    parts = [str(store / f"{name}.c") for name in ("client", "message", "server")]
    first_library = next(at for at, word in enumerate(ours.binary.command) if word == "-xnone")
    command = (*ours.binary.command[:first_library], *parts, *ours.binary.command[first_library:])
    inputs = (*ours.binary.inputs, *store.iterdir())
    ours = replace(ours, binary=replace(ours.binary, command=command, inputs=inputs))
    row = timed_row("sim-seeds", "explore a seed of examples/kv", 1, 500, Target(ours, (), None))
    return replace(row, kind=Kind.TWO_THREADS, rounds=3, smoke_iterations=20)


def _program_rows() -> list[Row]:
    guest = BIN / "guest"
    ours = with_hiredis(xco("programs", "xco-sim"), "xco")
    binary = replace(
        ours.binary,
        command=(*ours.binary.command, f'-DGUEST="{guest}"'),
        first=(*CC, "-O2", str(BENCH / "xco/guest.c"), "-o", str(guest)),
        probe=("sh", "-c", '[ "$(uname -m)" = x86_64 ] && "$@"', "sh", *ours.binary.probe),
        needs=f"x86-64, {ours.binary.needs}",
    )
    ours = replace(ours, binary=binary)
    real = with_hiredis(c_peer("loopback", "loopback_redis"), "real loopback")
    request, reading, boot = Target(ours, (real,), 1), Target(ours, (), 100), Target(ours, (), 1e6)
    boots = timed_row("sim-boot", "boot a small simulated program", 1, 1_000, boot)
    return [
        timed_row("sim-redis", "Redis GET, simulated: CPU of both sides", 1, 30_000, request),
        timed_row("sim-clock", "read the clock in a simulated program", 1, 10_000_000, reading),
        replace(boots, smoke_iterations=10),
    ]


def sim_rows() -> list[Row]:
    requests = [Target(SIM, (TURMOIL,), 0.2), Target(SIM, (MADSIM,), 0.5, on_page=True)]
    start = Target(SIM, (TURMOIL, MADSIM), 1.0)
    return [
        timed_row("sim-requests", "simulated round trip among five hosts", 5, 100_000, *requests),
        timed_row("sim-start", "start and end a simulation of three hosts", 3, 2_000, start),
        _crowd_row(),
        _seeds_row(),
        *_program_rows(),
    ]
