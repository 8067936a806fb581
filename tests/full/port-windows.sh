#!/bin/sh
# The core's behaviour on x86-64 Windows, under Wine: static and DLL, with either header.
# Cases: core both-headers
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/ports/windows.sh
. tests/ports/windows.sh
. tests/harness.sh

# Windows has a harness of its own, which must be able to fail too.
programs verdicts
check_harness "$program"

# whole_core LABEL VARIANTS: the case that compares a function's addresses is left out for the DLL,
# whose functions a program reaches through stubs of its own.
whole_core() {
    cases "$1, static" "core+$2"
    cases "$1, shared" "core+$2+shared" -million -callbacks_have_one_address
    loads "$program" | grep -qx "lib${2%+*}-1.dll" ||
        fail "$1: the shared program does not load the DLL"
}

both_headers() {
    whole_core "$1" "$1"
    whole_core "$1-original" "$1+original"
    cases "$1, both headers, static" "both-headers+$1"
    cases "$1, both headers, shared" "both-headers+$1+shared"
}

together both_headers xco xco-mt

# What differs under clang is the thread-local, and how the program reaches a DLL's vtables.
CC=$clang OUT=$OUT/clang
set -- thread post drain vtables backtrace
cases "clang, static" core+xco-mt+original "$@"
cases "clang, shared" core+xco-mt+original+shared "$@"
