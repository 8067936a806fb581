"""gdb commands for xco. Load with `source xco-gdb.py`, then see `help xco`.

They only read memory, so they work on a core file too, and they need no debug information for
the library.
"""

from __future__ import annotations

from contextlib import contextmanager
from typing import Iterator, NamedTuple

import gdb
import gdb.unwinder

WORD = 8

# The public start of xco_coro_t, and the first word of its private part.
STATUS_OFFSET = 8
CONTEXT_OFFSET = 16
NEW, RUNNING, SUSPENDED, DEAD = range(4)


def numbered(prefix: str, first: int, last: int) -> list[str]:
    return [f"{prefix}{number}" for number in range(first, last + 1)]


# The words at a saved stack pointer, as each switch.S lays them out. None is one that no
# backtrace needs.
SAVED_REGISTERS: dict[str, list[str | None]] = {
    "i386:x86-64": ["r15", "r14", "r13", "r12", "rbx", "rbp", "pc"],
    "aarch64": [*[None] * 8, *numbered("x", 19, 29), "pc"],
    "riscv:rv64": [*[None] * 13, *numbered("s", 1, 11), "fp", "pc"],
}


def read(address: int, size: int = WORD) -> int:
    return int.from_bytes(bytes(gdb.selected_inferior().read_memory(address, size)), "little")


def saved_registers(context: int) -> dict[str, int]:
    architecture = gdb.newest_frame().architecture().name()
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
            gdb.execute(f"backtrace {'-full' if full else ''} -{len(frames)}")
    else:
        raise gdb.GdbError(f"xco: there is no coroutine at {coroutine:#x}")


def find_coroutine(expression: str) -> int:
    value = gdb.parse_and_eval(expression)
    if value.type.strip_typedefs().code == gdb.TYPE_CODE_STRUCT:
        value = value.address
    pointer = value.type.strip_typedefs()
    if pointer.code == gdb.TYPE_CODE_PTR:
        target = pointer.target().strip_typedefs()
        if target.tag in ("xco_coro", "xco_mach") or target.code == gdb.TYPE_CODE_VOID:
            return int(value)
        if target.tag == "xco_cotask":
            return int(value["co"].address)
    raise gdb.GdbError(f"xco: {expression} is not a coroutine, a cotask or a fiber")


class Xco(gdb.Command):
    """Look at xco's coroutines and fibers."""

    def __init__(self) -> None:
        super().__init__("xco", gdb.COMMAND_STACK, prefix=True)


class Backtrace(gdb.Command):
    """Print the stack of a suspended coroutine or fiber.
    Usage: xco bt [-full] EXPRESSION

    EXPRESSION is an xco_coro_t or an xco_cotask_t, a pointer to either, an xco_fiber_t *, or the
    id of a fiber that `xco fibers` lists. A void * is taken to point at an xco_coro_t.
    With -full, local variables are printed too.
    For a coroutine that is running, this prints the stack that resumed it."""

    def __init__(self) -> None:
        super().__init__("xco bt", gdb.COMMAND_STACK, gdb.COMPLETE_EXPRESSION)

    def invoke(self, argument: str, from_tty: bool) -> None:
        expression = argument.removeprefix("-full").strip()
        if not expression:
            raise gdb.GdbError("usage: xco bt [-full] EXPRESSION")
        try:
            print_stack(find_coroutine(expression), full=argument.startswith("-full"))
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from error


gdb.unwinder.register_unwinder(None, GRAFT, replace=True)
Xco()
Backtrace()
