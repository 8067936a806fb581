"""The switch on Windows, beside SwitchToFiber. Both run under the same Wine."""

from dataclasses import replace
from pathlib import Path

from .build import BENCH, BIN, OUT, ROOT, Binary
from .model import Measure, Row, Target
from .programs import COMMON, COMPILE, TOOLCHAINS, Program

MINGW = "x86_64-w64-mingw32"
RUST = TOOLCHAINS / "cross/bin"
WINDOWS_BUILD = OUT / "windows"

# That toolchain has Rust's library for this target only as source.
MAKE = (
    *("env", "-u", "MAKEFLAGS", "-u", "CFLAGS", "-u", "LDFLAGS", "-u", "RUST_TARGET"),
    *("RUSTC_BOOTSTRAP=1", "CARGO_UNSTABLE_BUILD_STD=core", f"RUSTC={RUST / 'rustc'}"),
    *("make", "-C", str(ROOT), f"BUILD={WINDOWS_BUILD}", f"CARGO={RUST / 'cargo'}"),
    *(f"CC={MINGW}-gcc", "PLATFORM=x86_64", "LIBRARIES=xco xco-mt"),
)


def _program(label: str, name: str, source: str, *after: str | Path) -> Program:
    path = BIN / f"{name}.exe"
    sources = (BENCH / source, COMMON / "bench.c")
    # The clock is that of MinGW's thread library.
    arguments = [*COMPILE, *sources, *after, "-static", "-pthread", "-o", path]
    binary = Binary(
        path,
        (f"{MINGW}-gcc", *map(str, arguments)),
        (*sources, *COMMON.glob("*.h")),
        probe=("sh", "-c", f"command -v {MINGW}-gcc && command -v wine && [ -d '{RUST}' ]"),
        needs="MinGW and Wine",
    )
    return Program(label, binary, runner=(str(ROOT / "tests/ports/wine"),))


def _xco(label: str, library: str, *flags: str) -> Program:
    archive = WINDOWS_BUILD / f"lib/lib{library}.a"
    headers = [ROOT / "include/xco.h", ROOT / "platform/x86_64/xco_platform.h"]
    includes = [f"-I{header.parent}" for header in headers]
    program = _program(label, f"{library}-switch", "xco/switch.c", *includes, *flags, archive)
    inputs = (*program.binary.inputs, archive, *headers)
    return replace(program, binary=replace(program.binary, inputs=inputs, first=MAKE), ours=True)


def windows_rows() -> list[Row]:
    ours = (_xco("xco", "xco"), _xco("xco, XCO_MT", "xco-mt", "-DXCO_MT"))
    fibers = _program("SwitchToFiber", "windows-fibers", "peers/windows_fibers.c")
    targets = tuple(Target(each, (fibers,), 1.0, on_page=True) for each in ours)
    return [
        Row(name, workload, 1, 400_000, (Measure("time", title),), (*ours, fibers), targets, 21)
        for name, workload, title in [
            ("wine-switch", "switch", "switch round trip, under Wine"),
            ("wine-switch-deep", "switch-deep", "switch from three calls deep, under Wine"),
        ]
    ]
