"""For gdb: steps through the current function by instructions, with a backtrace at each."""

import gdb


def stack() -> list[str]:
    names = []
    frame: gdb.Frame | None = gdb.newest_frame()
    while frame is not None:
        names.append(frame.name() or gdb.execute(f"info symbol {frame.pc()}", to_string=True))
        reason = frame.unwind_stop_reason()
        assert reason in (gdb.FRAME_UNWIND_NO_REASON, gdb.FRAME_UNWIND_OUTERMOST), (names, reason)
        frame = frame.older()
    return names


def step_through() -> None:
    caller = gdb.newest_frame().older()
    assert caller is not None
    end = caller.pc()
    seen: set[str] = set()
    while gdb.newest_frame().pc() != end:
        names = stack()
        assert names[-1] in ("main", "xco_platform_entry"), names
        assert not any(name.startswith("No symbol") for name in names), names
        seen.add(names[0])
        gdb.execute("stepi", to_string=True)
    assert seen >= {"xco_platform_resume", "xco_platform_suspend", "xco_platform_entry"}, seen
    print("every backtrace was whole")


step_through()
