"""Checks what a simulated program sees of /proc and of the files that show through."""

import ctypes
import errno
import os
import shutil
import socket
import threading
from collections.abc import Callable
from pathlib import Path

libc = ctypes.CDLL(None)
SHOWN = Path(os.__file__)


def error_of(call: Callable[[], object]) -> int | None:
    try:
        call()
    except OSError as error:
        return error.errno
    return None


def one_thread_names_another() -> None:
    done = threading.Event()
    thread = threading.Thread(target=done.wait, daemon=True)
    thread.start()
    handle, name = ctypes.c_ulong(thread.ident or 0), ctypes.create_string_buffer(16)
    assert libc.pthread_setname_np(handle, b"worker") == 0
    assert libc.pthread_getname_np(handle, name, 16) == 0
    assert name.value == b"worker"
    assert set(os.listdir("/proc/self/task")) == {str(os.getpid()), str(thread.native_id)}
    assert "(worker)" in Path(f"/proc/self/task/{thread.native_id}/stat").read_text()
    assert Path("/proc/thread-self/comm").read_text().startswith("python")
    assert not Path("/proc/self/task/1/comm").exists()


def open_descriptors_are_listed() -> None:
    os.dup2(0, 40)
    assert "40" in os.listdir("/proc/self/fd")
    os.close(40)
    assert "40" not in os.listdir("/proc/self/fd")


def no_file_has_extended_attributes() -> None:
    for path in (SHOWN, Path("hello.txt")):
        assert os.listxattr(path) == []
    assert error_of(lambda: os.getxattr(SHOWN, "user.a")) == errno.EOPNOTSUPP
    assert error_of(lambda: os.setxattr("hello.txt", "user.a", b"")) == errno.EOPNOTSUPP
    assert error_of(lambda: os.getxattr("missing", "user.a")) == errno.ENOENT


def file_that_shows_through_can_be_sent_and_not_changed() -> None:
    with SHOWN.open("rb") as source, open("copy", "wb") as target:
        assert os.sendfile(target.fileno(), source.fileno(), 3, 5000) == 5000
        assert os.sendfile(target.fileno(), source.fileno(), None, 3) == 3
        assert source.tell() == 3
    assert Path("copy").read_bytes() == SHOWN.read_bytes()[3:5003] + SHOWN.read_bytes()[:3]
    assert shutil.disk_usage(SHOWN).total > 0
    assert error_of(lambda: os.open("/proc/cpuinfo", os.O_WRONLY)) == errno.EROFS


def process_has_no_capabilities() -> None:
    header, sets = (ctypes.c_uint32 * 2)(), (ctypes.c_uint32 * 6)(*[1] * 6)
    assert libc.capget(header, None) == 0
    assert header[0] == 0x20080522
    assert libc.capget(header, sets) == 0
    assert not any(sets)


def interfaces_are_listed() -> None:
    assert socket.if_nameindex() == [(1, "lo"), (2, "eth0")]


one_thread_names_another()
interfaces_are_listed()
open_descriptors_are_listed()
no_file_has_extended_attributes()
file_that_shows_through_can_be_sent_and_not_changed()
process_has_no_capabilities()
