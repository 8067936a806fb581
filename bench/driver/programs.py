"""The programs under comparison, and how each is compiled."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .build import BENCH, BIN, CC, CXX, LIB, OUT, PLATFORM, ROOT, Binary

ORIGINAL_HEADER = os.environ.get("XCO_ORIGINAL", "")
SCHED_LIBS = shlex.split(os.environ.get("SCHED_LIBS") or "-lpthread -ldl -lm")
TOOLCHAINS = Path(os.environ.get("XCO_TOOLCHAINS") or Path.home() / ".cache/xco")
GO_TOOL = str(TOOLCHAINS / "go/bin/go")
COMMON = BENCH / "common"

# Every function and loop starts a cache line, so that an edit elsewhere cannot move it across one.
OPTIMISE = ["-O3", "-g", "-DNDEBUG", "-falign-functions=64", "-falign-loops=64"]
COMPILE = [*OPTIMISE, "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE=1", f"-I{COMMON}"]
# Symbols are bound at start-up, because the lazy binder needs more stack than some workloads have.
FLAGS = [*COMPILE, "-Wl,-z,now"]


@dataclass(frozen=True)
class Program:
    label: str
    binary: Binary
    ours: bool = False
    environment: tuple[tuple[str, str], ...] = ()
    slowness: int = 1
    """Divides the iterations, for a program that would take far longer than the rest."""
    size: int | None = None
    """Replaces the row's size, for a row that compares one program under several loads."""
    runner: tuple[str, ...] = ()
    """What runs a program that was built for another system."""
    workload: str | None = None
    """Replaces the row's workload, for a baseline that does simpler work."""

    def command(self, workload: str, size: int, iterations: int) -> list[str]:
        environment = [f"{name}={value}" for name, value in self.environment]
        count = max(iterations // self.slowness, 1)
        arguments = [self.workload or workload, str(self.size or size), str(count)]
        return ["env", *environment, *self.runner, str(self.binary.path), *arguments]


def _compiled(name: str, source: str, before: Sequence[str], after: Sequence[str]) -> Binary:
    """One source file and the common code, with arguments before and after them."""
    shared = ["bench.c", "linux.c", *(["responder.c"] if source.endswith("http.c") else [])]
    sources = [BENCH / source, *(COMMON / file for file in shared)]
    language = ["-xc++", str(sources[0]), "-xc"] if source.endswith(".cpp") else [str(sources[0])]
    arguments = [*before, *language, *map(str, sources[1:]), "-xnone", *after]
    command = (*CC, *FLAGS, *arguments, "-o", str(BIN / name))
    return Binary(BIN / name, command, (*sources, *COMMON.glob("*.h")))


def _whole(archive: Path) -> list[str]:
    return ["-Wl,--whole-archive", str(archive), "-Wl,--no-whole-archive"]


def xco(topic: str, library: str, *, shared: bool = False, original: bool = False) -> Program:
    """The program bench/xco/TOPIC.c, or TOPIC.cpp, on one of the libraries."""
    variants = {"XCO_MT": library == "xco-mt", ".so": shared, "original header": original}
    label = ", ".join(["xco", *(variant for variant, chosen in variants.items() if chosen)])
    name = f"{library}-{topic}{'-shared' * shared}{'-original' * original}"
    headers = Path(ORIGINAL_HEADER).resolve().parent if original else ROOT / "include"
    archive = LIB / f"lib{library}.{'so' if shared else 'a'}"

    before = [f"-I{headers}", f"-I{PLATFORM}", *(["-DXCO_MT"] if library != "xco" else [])]
    if library == "xco-hook":
        before.append("-DBENCH_HOOKS")
    if shared:
        after = [str(archive), f"-Wl,-rpath,{LIB}"]
    elif library in ("xco-sched", "xco-hook", "xco-sim"):
        after = [str(archive), *SCHED_LIBS]
    else:
        # The library comes first and whole, so that its code lies alike under either header.
        before += _whole(archive)
        after = []

    if (BENCH / f"xco/{topic}.cpp").exists():
        binary = _compiled(name, f"xco/{topic}.cpp", before, [*after, "-lstdc++"])
    else:
        binary = _compiled(name, f"xco/{topic}.c", before, after)
    inputs = (*binary.inputs, archive, *headers.glob("xco*.h*"), *PLATFORM.glob("*.h"))
    return Program(label, replace(binary, inputs=inputs), ours=True)


def inlined(program: Program) -> Program:
    """The same program of ours, compiled with XCO_INLINE_SWITCH."""
    path = program.binary.path.with_name(f"{program.binary.path.name}-inlined")
    command = (*program.binary.command[:-1], str(path), "-DXCO_INLINE_SWITCH")
    binary = replace(program.binary, path=path, command=command)
    return replace(program, label=f"{program.label}, inlined", binary=binary)


def weight(library: str | None) -> Program:
    """An empty C program, with all the functions of a static library if one is named."""
    path = BIN / f"weight-{library or 'empty'}"
    source = BENCH / "xco/empty.c"
    archives = [LIB / f"lib{library}.a"] if library else []
    # They are one member of the archive. The other is the inlined switch, which is optional.
    linked = ["-Wl,-u,xco_step", *map(str, archives)] if library else []
    binary = Binary(path, (*CC, "-O2", str(source), *linked, "-o", str(path)), (source, *archives))
    return Program("xco, XCO_MT" if library == "xco-mt" else "xco", binary, ours=True)


def c_peer(label: str, name: str) -> Program:
    return Program(label, _compiled(name, f"peers/{name}.c", [], []))


def _packaged(name: str, source: str, package: str, header: str, libraries: str) -> Binary:
    compiler = [*CXX, "-xc++"] if source.endswith(".cpp") else [*CC, "-xc"]
    probe = (*compiler, "-E", "-include", header, os.devnull)
    binary = _compiled(name, f"peers/{source}", [], libraries.split())
    return replace(binary, probe=probe, needs=package)


def _boost_context(label: str, name: str, library: str) -> Program:
    header = "boost/context/detail/fcontext.hpp"
    package = "libboost-context-dev"
    return Program(label, _packaged(name, "boost_context.cpp", package, header, library))


def libuv(topic: str) -> Program:
    source = f"libuv_{topic}.c"
    libraries = "-luv_a -lpthread -ldl"
    return Program("libuv", _packaged(f"libuv-{topic}", source, "libuv1-dev", "uv.h", libraries))


def with_hiredis(program: Program, label: str) -> Program:
    command = (*program.binary.command, "-lhiredis", "-pthread")
    probe = ("sh", "-c", "pkg-config --exists hiredis libuv && command -v redis-server")
    needs = "libhiredis-dev, libuv1-dev and redis-server"
    binary = replace(program.binary, command=command, probe=probe, needs=needs)
    return replace(program, label=label, binary=binary)


def _rust_peer(name: str) -> Program:
    crate = ("--locked", "--manifest-path", str(BENCH / "peers/rust/Cargo.toml"))
    command = ("cargo", "build", "--release", *crate, "--target-dir", str(OUT / "cargo"))
    path = OUT / "cargo/release" / name
    return Program(name, Binary(path, command, (), ("cargo", "fetch", *crate), "the Rust peers"))


def _go_peer() -> Program:
    sources = sorted(map(str, (BENCH / "peers/go").glob("*.go")))
    command = ("env", "CGO_ENABLED=0", f"GOCACHE={OUT / 'go'}", GO_TOOL, "build")
    command_line = (*command, "-o", str(BIN / "go"), *sources)
    return Program("Go", Binary(BIN / "go", command_line, (), (GO_TOOL, "version"), "Go"))


BOOST_CONTEXT = _boost_context("Boost.Context", "boost-context", "-l:libboost_context.a")
BOOST_CONTEXT_SO = _boost_context("Boost.Context, .so", "boost-context-shared", "-lboost_context")
BOOST_FIBER = Program(
    "Boost.Fiber",
    _packaged(
        "boost-fiber",
        "boost_fiber.cpp",
        "libboost-fiber-dev",
        "boost/fiber/fiber.hpp",
        "-l:libboost_fiber.a -l:libboost_context.a -lstdc++ -lpthread -lm",
    ),
)
STATE_THREADS = Program(
    "State Threads",
    _packaged("state-threads", "state_threads.c", "libst-dev", "st.h", "-l:libst.a"),
)
SWAPCONTEXT = replace(c_peer("swapcontext", "swapcontext"), slowness=50)
BARE_EPOLL = c_peer("bare epoll", "epoll_http")
COROSENSEI = _rust_peer("corosensei")
TOKIO = _rust_peer("tokio")
GO = _go_peer()
