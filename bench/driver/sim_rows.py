"""The rows for xco_sim.h, and their targets."""

from dataclasses import replace

from .build import BENCH, OUT, Binary
from .model import Measure, Row, Target, timed_row
from .programs import Program, xco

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
        targets=(Target(SIM, (few,), 2.0), Target(SIM, (), 1024, "memory", on_page=True)),
        rounds=3,
    )


def sim_rows() -> list[Row]:
    requests = [Target(SIM, (TURMOIL,), 0.2), Target(SIM, (MADSIM,), 0.5, on_page=True)]
    start = Target(SIM, (TURMOIL, MADSIM), 0.5)
    return [
        timed_row("sim-requests", "simulated round trip among five hosts", 5, 100_000, *requests),
        timed_row("sim-start", "start and end a simulation of three hosts", 3, 2_000, start),
        _crowd_row(),
    ]
