#!/bin/sh
# Runs the I/O tests on the kqueue back end and the rest of the macOS I/O code, under Linux, against
# the stand-in for the kernel in c_tests/xnu. Arguments select cases.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/io.sh
. tests/io.sh
# shellcheck source=tests/ports/lib.sh
. tests/ports/lib.sh

if ! getconf GNU_LIBC_VERSION >/dev/null 2>&1; then
    skip port-kqueue "the stand-in is written for Linux and glibc"
    exit 0
fi

# Only the archive is of use, so the shared library may lack kevent. Speed does not matter.
export XCO_TEST_KQUEUE=1 CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_OPT_LEVEL=1 \
    CARGO_PROFILE_RELEASE_DEBUG_ASSERTIONS=true
build LIBRARIES=xco-sched LDFLAGS=-Wl,-z,undefs

# linux.c and kernel.c test epoll and io_uring themselves.
sources=$(printf '%s\n' c_tests/io/*.c | grep -vE '/(linux|kernel)\.c$')
wraps=$(sed -n 's/^WRAP([a-z_]*, \([a-z0-9]*\),.*/\1/p; s/^[a-z_]* __wrap_\([a-z]*\)(.*/\1/p' \
    c_tests/xnu/quirks.c | sed 's/^/-Wl,--wrap=/')
# shellcheck disable=SC2086 # lists of words
link_sched io -O0 -U_FORTIFY_SOURCE -DXNU_STAND_IN c_tests/test.c c_tests/sched/support.c \
    c_tests/sched/wait_fd.c $sources c_tests/xnu/*.c $wraps

export XCO_IO_BACKEND=kqueue
run_cases kqueue "$OUT/io" "$@"
