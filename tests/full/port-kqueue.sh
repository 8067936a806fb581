#!/bin/sh
# Runs the I/O tests on the kqueue back end and the rest of the macOS I/O code, under Linux, against
# the stand-in for the kernel in c_tests/xnu. Arguments select cases.
# Cases: io-on-xnu
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/ports/lib.sh
. tests/ports/lib.sh
need_glibc

# Only the archive is of use, so the shared library may lack kevent. Speed does not matter.
export XCO_TEST_KQUEUE=1 CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_OPT_LEVEL=1 \
    CARGO_PROFILE_RELEASE_DEBUG_ASSERTIONS=true
build LIBRARIES=xco-sched LDFLAGS=-Wl,-z,undefs

export XCO_IO_BACKEND=kqueue
cases kqueue io-on-xnu "$@"
