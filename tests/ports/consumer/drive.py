#!/usr/bin/env python3
"""Usage: drive.py LIBRARY.so

Loads the library with dlopen and drives it with no header. Callbacks are written in Python, but
the body of a coroutine is a C function, since the interpreter must stay on the thread's stack.
"""

import ctypes
import sys
import threading
from ctypes import c_int, c_size_t, c_void_p

SUSPENDED, DEAD = 2, 3
FOREVER = ctypes.c_uint64(2**64 - 1)


class StepResult(ctypes.Structure):
    _fields_ = [("value", c_size_t), ("status", c_int)]


def storage(size: int = 256) -> ctypes.Array[ctypes.c_longdouble]:
    """Zeroed memory, aligned to 16 and by default larger than any struct used here."""
    return (ctypes.c_longdouble * (size // 16))()


def expect(actual: object, expected: object) -> None:
    if actual != expected:
        sys.exit(f"got {actual!r}, expected {expected!r}")


def fire_a_waiter(xco: ctypes.CDLL) -> None:
    payloads: list[int] = []
    fire = ctypes.CFUNCTYPE(None, c_void_p, c_size_t)(lambda _, value: payloads.append(value))
    latch, waiter = storage(), storage()
    xco.xco_latch_init(latch)
    xco.xco_waiter_init(waiter, fire)
    xco.xco_event_poll.restype = ctypes.c_bool
    expect(xco.xco_event_poll(latch, None, waiter), False)
    xco.xco_latch_set(latch, c_size_t(42))
    expect(payloads, [42])


def step_a_coroutine(xco: ctypes.CDLL) -> list[tuple[int, int]]:
    coroutine, stack = storage(), storage(65536)
    xco.xco_step.restype = StepResult
    xco.xco_init(coroutine, xco.xco_suspend, stack, c_size_t(ctypes.sizeof(stack)))
    results = [xco.xco_step(coroutine, c_size_t(value)) for value in (7, 8)]
    return [(result.value, result.status) for result in results]


def run_a_fiber(xco: ctypes.CDLL) -> None:
    """The body ignores its arguments, and returns the fiber that it runs on."""
    sched, fiber, result = c_void_p(), c_void_p(), c_void_p()
    expect(xco.xco_sched_new(ctypes.byref(sched), None), 0)
    expect(xco.xco_sched_spawn(sched, xco.xco_fiber_self, c_size_t(0), ctypes.byref(fiber)), 0)
    expect(xco.xco_sched_run(sched), 0)
    expect(xco.xco_fiber_join(fiber, ctypes.byref(result), FOREVER), 0)
    expect(result.value, fiber.value)
    xco.xco_sched_free(sched)


def main() -> None:
    path = sys.argv[1]
    loaded = threading.Event()
    steps: list[tuple[int, int]] = []

    def step_once_loaded() -> None:
        loaded.wait()
        steps.extend(step_a_coroutine(xco))

    # A thread that is older than the library needs its thread-locals too.
    older = threading.Thread(target=step_once_loaded, daemon=True)
    older.start()
    xco = ctypes.CDLL(path)
    loaded.set()
    older.join()
    expect(steps, [(7, SUSPENDED), (8, DEAD)])
    expect(step_a_coroutine(xco), steps)
    fire_a_waiter(xco)
    if "libxco-sched" in path:
        run_a_fiber(xco)


if __name__ == "__main__":
    main()
