"""gdb commands for xco. Load with `source xco-gdb.py`, then see `help xco`.

They only read memory, so they work on a core file too, and they need no debug information for
the library. The script also lets gdb see the programs that run as hosts of a simulation.
"""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from typing import NamedTuple

import gdb
import gdb.unwinder

WORD = 8
NAME_SIZE = 32

# The public start of xco_coro_t, and the first word of its private part.
STATUS_OFFSET = 8
CONTEXT_OFFSET = 16
NEW, RUNNING, SUSPENDED, DEAD = range(4)

# The phases of a fiber that is in the ready queue, as src/sched/fiber/state.rs numbers them.
QUEUED_PHASES = (0, 1, 2)

# For programs as hosts, which run on x86-64 Linux. A pair is a signal's number and its code.
FILE_MAPPED = "xco__sim_file_mapped"
PAGE = 4096
DISPATCHED_CALL = (31, 2)
PRIVILEGED_INSTRUCTION = (11, 128)


def numbered(prefix: str, first: int, last: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(first, last + 1)]


# The words at a saved stack pointer, as each switch.S lays them out. None is one that no
# backtrace needs.
SAVED_REGISTERS: dict[str, list[str | None]] = {
    "i386:x86-64": ["r15", "r14", "r13", "r12", "rbx", "rbp", "pc"],
    "i386:x86-64 on Windows": [
        *[None] * 24,
        *["rbx", "rbp", "rdi", "rsi", *numbered("r", 12, 15), None, "pc"],
    ],
    "aarch64": [*[None] * 8, *numbered("x", 19, 29), "pc"],
    "riscv:rv64": [*[None] * 13, *numbered("s", 1, 11), "fp", "pc"],
}


def read(address: int, size: int = WORD) -> int:
    return int.from_bytes(bytes(gdb.selected_inferior().read_memory(address, size)), "little")


def saved_registers(context: int) -> dict[str, int]:
    architecture = gdb.newest_frame().architecture().name()
    if re.search(r'"(Windows|Cygwin)"\)?\.$', gdb.execute("show osabi", to_string=True), re.M):
        architecture += " on Windows"
    if architecture not in SAVED_REGISTERS:
        raise gdb.GdbError(f"xco: the saved registers of {architecture} are not known")
    names = SAVED_REGISTERS[architecture]
    registers = {name: read(context + WORD * slot) for slot, name in enumerate(names) if name}
    registers["sp"] = context + WORD * len(names)
    return registers


class FrameId(NamedTuple):
    sp: gdb.Value
    pc: gdb.Value


class Graft(gdb.unwinder.Unwinder):
    """Tells gdb that the thread's newest frame was called from a saved context.

    A core file's registers cannot be set, and a live thread's are better left alone.
    """

    def __init__(self) -> None:
        super().__init__("xco")
        self.enabled = False
        self.newest = (0, 0)
        self.context = 0
        self.registers: dict[str, int] = {}

    def __call__(self, pending_frame: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        sp, pc = pending_frame.read_register("sp"), pending_frame.read_register("pc")
        if (int(sp), int(pc)) != self.newest:
            return None
        # gdb stops at a caller that lies below its callee, so the frame claims to be on that stack.
        info = pending_frame.create_unwind_info(FrameId(gdb.Value(self.context).cast(sp.type), pc))
        for name, value in self.registers.items():
            register_type = pending_frame.read_register(name).type
            info.add_saved_register(name, gdb.Value(value).cast(register_type))
        return info


GRAFT = Graft()


@contextmanager
def frames_of(context: int) -> Iterator[list[gdb.Frame]]:
    """The frames of a saved context, innermost first. Meanwhile they end the thread's backtrace."""
    level = gdb.selected_frame().level()
    past_main = gdb.parameter("backtrace past-main")
    newest = gdb.newest_frame()
    GRAFT.newest = (int(newest.read_register("sp")), int(newest.read_register("pc")))
    GRAFT.context = context
    GRAFT.registers = saved_registers(context)
    try:
        gdb.execute("set backtrace past-main on")  # The newest frame may be main.
        GRAFT.enabled = True
        gdb.invalidate_cached_frames()
        frames = list(callers(gdb.newest_frame()))
        grafted = next(i for i, frame in enumerate(frames) if frame.type() != gdb.INLINE_FRAME)
        yield frames[grafted + 1 :]
    finally:
        gdb.execute(f"set backtrace past-main {'on' if past_main else 'off'}")
        GRAFT.enabled = False
        gdb.invalidate_cached_frames()
        gdb.execute(f"select-frame level {level}")


def callers(frame: gdb.Frame | None) -> Iterator[gdb.Frame]:
    while frame is not None:
        yield frame
        frame = frame.older()


def print_stack(coroutine: int, full: bool) -> None:
    status = read(coroutine + STATUS_OFFSET, 4)
    if status == NEW:
        print("It has not started.")
    elif status == DEAD:
        print("It has finished.")
    elif status in (RUNNING, SUSPENDED):
        if status == RUNNING:
            print("It is running. This is the stack that resumed it:")
        with frames_of(read(coroutine + CONTEXT_OFFSET)) as frames:
            # Of the library's frames, only the call that the program made is of interest.
            own = next((i for i, frame in enumerate(frames) if is_the_programs(frame)), 0)
            gdb.execute(f"backtrace {'-full' if full else ''} -{len(frames) - max(own - 1, 0)}")
    else:
        raise gdb.GdbError(f"xco: there is no coroutine at {coroutine:#x}")


class Map(NamedTuple):
    """The table of src/sched/debugger.rs."""

    version: int
    schedulers: int
    next_scheduler: int
    fibers: int
    next_fiber: int
    id: int
    name: int
    coroutine: int
    phase: int


def find_map() -> Map:
    sections = gdb.execute("info files", to_string=True)
    found = re.search(r"(0x[0-9a-f]+) - \S+ is \.xco_debug\b", sections)
    if not found:
        raise gdb.GdbError("xco: this program has not loaded xco-sched")
    start = int(found[1], 16)
    if read(start) != 2:
        raise gdb.GdbError("xco: this script is not from the library's release")
    return Map(*(read(start + WORD * index) for index in range(len(Map._fields))))


def chain(head: int, next_offset: int) -> Iterator[int]:
    """The nodes of a list, which in a crashed program may have become a loop."""
    seen = set()
    node = read(head)
    while node and node not in seen:
        seen.add(node)
        yield node
        node = read(node + next_offset)


class Fiber:
    def __init__(self, layout: Map, address: int) -> None:
        self.address = address
        self.id = read(address + layout.id)
        self.coroutine = address + layout.coroutine
        self.is_ready = read(address + layout.phase, 1) in QUEUED_PHASES
        name = bytes(gdb.selected_inferior().read_memory(address + layout.name, NAME_SIZE))
        self.name = name.partition(b"\0")[0].decode(errors="replace")

    def __str__(self) -> str:
        return f"fiber {self.id} {json.dumps(self.name)} ({self.address:#x}): {self.state()}"

    def state(self) -> str:
        status = read(self.coroutine + STATUS_OFFSET, 4)
        if status != SUSPENDED:
            return {NEW: "not started", RUNNING: "running"}.get(status, "finished")
        with frames_of(read(self.coroutine + CONTEXT_OFFSET)) as frames:
            place = next((describe(frame) for frame in frames if is_the_programs(frame)), "??")
        return f"{'ready' if self.is_ready else 'waiting'} in {place}"


def is_the_programs(frame: gdb.Frame) -> bool:
    symtab = frame.find_sal().symtab
    if symtab and symtab.filename.endswith(".rs"):
        return False
    name = frame.name()
    return name is not None and not name.startswith(("xco_", "xco::"))


def describe(frame: gdb.Frame) -> str:
    line = frame.find_sal()
    return f"{frame.name()}" + (f" at {line.symtab.filename}:{line.line}" if line.symtab else "")


def schedulers() -> Iterator[tuple[int, list[Fiber]]]:
    layout = find_map()
    for scheduler in chain(layout.schedulers, layout.next_scheduler):
        addresses = chain(scheduler + layout.fibers, layout.next_fiber)
        yield scheduler, [Fiber(layout, address) for address in addresses]


def print_fibers(wanted: int | None, full: bool) -> None:
    """Prints the stack of every fiber, or of those with the wanted id or address."""
    fibers = [fiber for _, own in schedulers() for fiber in own]
    if wanted is not None:
        fibers = [fiber for fiber in fibers if wanted in (fiber.id, fiber.address)]
    if not fibers:
        raise gdb.GdbError("xco: there is no such live fiber")
    for fiber in fibers:
        print(fiber)
        if read(fiber.coroutine + STATUS_OFFSET, 4) != NEW:
            print_stack(fiber.coroutine, full)


def print_expression(expression: str, full: bool) -> None:
    value = gdb.parse_and_eval(expression)
    kind = value.type.strip_typedefs()
    if kind.code == gdb.TYPE_CODE_INT:
        return print_fibers(int(value), full)
    address = None
    if kind.code == gdb.TYPE_CODE_PTR:
        address, kind = int(value), kind.target().strip_typedefs()
    elif value.address is not None:
        address = int(value.address)
    if address is not None:
        if kind.tag == "xco_fiber":
            return print_fibers(address, full)
        if kind.tag == "xco_cotask":
            return print_stack(address + (kind["co"].bitpos or 0) // 8, full)
        if kind.tag in ("xco_coro", "xco_mach") or kind.code == gdb.TYPE_CODE_VOID:
            return print_stack(address, full)
    raise gdb.GdbError(f"xco: {expression} is not a coroutine, a cotask or a fiber")


@contextmanager
def plain_errors() -> Iterator[None]:
    """Has gdb report bad memory or a bad expression in one line, with no Python traceback."""
    try:
        yield
    except gdb.error as error:
        raise gdb.GdbError(str(error)) from error


class Xco(gdb.Command):
    """Look at xco's coroutines and fibers."""

    def __init__(self) -> None:
        super().__init__("xco", gdb.COMMAND_STACK, prefix=True)


class Fibers(gdb.Command):
    """List the live fibers of every scheduler, and where each one is.
    Usage: xco fibers"""

    def __init__(self) -> None:
        super().__init__("xco fibers", gdb.COMMAND_STACK)

    def invoke(self, argument: str, from_tty: bool) -> None:
        if argument:
            raise gdb.GdbError("usage: xco fibers")
        with plain_errors():
            found = list(schedulers())
            if not found:
                print("There is no scheduler.")
            for scheduler, fibers in found:
                print(f"scheduler {scheduler:#x}")
                for fiber in fibers:
                    print(f"  {fiber}")


class Backtrace(gdb.Command):
    """Print the stack of a suspended coroutine or fiber, or of every fiber.
    Usage: xco bt [-full] [EXPRESSION]

    EXPRESSION is an xco_coro_t or an xco_cotask_t, a pointer to either, an xco_fiber_t *, or an
    id or address from `xco fibers`. A void * is taken to point at an xco_coro_t.
    With -full, local variables are printed too.
    For a coroutine that is running, this prints the stack that resumed it."""

    def __init__(self) -> None:
        super().__init__("xco bt", gdb.COMMAND_STACK, gdb.COMPLETE_EXPRESSION)

    def invoke(self, argument: str, from_tty: bool) -> None:
        full = argument.startswith("-full")
        expression = argument.removeprefix("-full").strip()
        with plain_errors():
            if expression:
                print_expression(expression, full)
            else:
                print_fibers(None, full)


class Placed(NamedTuple):
    """Where an ELF file has been mapped."""

    offset: int
    """What is added to the addresses in the file."""
    inside: int
    """An address in one of its sections, by which gdb tells it from other hosts' copies."""


def place(path: str, start: int) -> Placed:
    load, dynamic = 1, 2
    with open(path, "rb") as file:
        entry, table, size, number = struct.unpack("<24xQQ14xHH", file.read(58))
        file.seek(table)
        segments = [struct.unpack_from("<I12xQ", file.read(size)) for _ in range(number)]
    offset = start - min(address for kind, address in segments if kind == load) // PAGE * PAGE
    return Placed(offset, offset + dict(segments).get(dynamic, entry))


def quietly(command: str) -> None:
    """The command must not fail: gdb would then show its prompt while the process runs on."""
    gdb.execute(f"with confirm off -- with language c -- {command}", to_string=True)


class IsFault(gdb.Function):
    """Whether the signal is more than a simulated program's system call or rdtsc."""

    def __init__(self) -> None:
        super().__init__("_xco_is_fault")

    def invoke(self, *arguments: gdb.Value) -> bool:
        cause = gdb.parse_and_eval("$_siginfo")
        kind = int(cause["si_signo"]), int(cause["si_code"])
        if kind != PRIVILEGED_INSTRUCTION:
            return kind != DISPATCHED_CALL
        frame = gdb.newest_frame()
        try:
            return not frame.architecture().disassemble(frame.pc())[0]["asm"].startswith("rdtsc")
        except gdb.MemoryError:
            return True


class Programs(gdb.Breakpoint):
    """Loads and drops symbols as src/sim/front/program/debugger.rs reports each file."""

    def __init__(self) -> None:
        super().__init__(function=FILE_MAPPED, internal=True)
        self.files: dict[int, tuple[int, list[gdb.Objfile]]] = {}
        self.catches_signals = False
        gdb.events.exited.connect(self.forget_all)

    def stop(self) -> bool:
        frame = gdb.newest_frame()
        path, start = (int(frame.read_register(name)) for name in ("rdi", "rsi"))
        self.catch_signals()
        self.forget(start)
        if path:
            text = takewhile(bool, (read(address, 1) for address in count(path)))
            self.learn(bytes(text).decode(errors="surrogateescape"), start)
        return False

    def catch_signals(self) -> None:
        """gdb passes a signal on in silence if a catchpoint has it and its condition is false."""
        if not self.catches_signals:
            self.catches_signals = True
            quietly("catch signal SIGSYS SIGSEGV")
            quietly("condition $bpnum $_xco_is_fault()")

    def learn(self, path: str, start: int) -> None:
        quoted = re.sub(r"""([\s'"\\])""", r"\\\1", path)
        try:
            placed, before = place(path, start), gdb.objfiles()
            quietly(f"add-symbol-file {quoted} -o {placed.offset:#x}")
            self.files[start] = placed.inside, [it for it in gdb.objfiles() if it not in before]
        except (OSError, ValueError, struct.error, gdb.error) as error:
            print(f"xco: no symbols for {path!r}: {error}")

    def forget(self, start: int) -> None:
        inside, added = self.files.pop(start, (0, []))
        # Debug information that is kept apart counts as a file, and may be removed first.
        while any(each.is_valid() for each in added):
            quietly(f"remove-symbol-file -a {inside:#x}")

    def forget_all(self, event: gdb.ExitedEvent) -> None:
        for start in list(self.files):
            self.forget(start)


def look_for_simulator(event: gdb.NewObjFileEvent | None = None) -> None:
    """A pending breakpoint would do, but gdb would announce it in every other program too."""
    try:
        gdb.decode_line(FILE_MAPPED)
    except gdb.error:
        return
    gdb.events.new_objfile.disconnect(look_for_simulator)
    Programs()


gdb.unwinder.register_unwinder(None, GRAFT, replace=True)
Xco()
Fibers()
Backtrace()
IsFault()
gdb.events.new_objfile.connect(look_for_simulator)
look_for_simulator()
