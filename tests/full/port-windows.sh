#!/bin/sh
# The core's behaviour on x86-64 Windows, under Wine: static and DLL, with either header.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/ports/windows.sh
. tests/ports/windows.sh
. tests/core.sh
. tests/harness.sh

# Windows has a harness of its own, which must be able to fail too.
compile c_tests/harness/verdicts.c c_tests/test.c -o "$OUT/verdicts.exe"
check_harness "$OUT/verdicts.exe"

# whole_core VARIANT LIBRARY FLAG...: the case that compares a function's addresses is left out for
# the DLL, whose functions a program reaches through stubs of its own.
whole_core() {
    variant=$1
    library=$2
    shift 2
    core_compile "$variant" "$@"
    core_run "$variant" "$library" static
    core_run "$variant" "$library" shared -million -callbacks_have_one_address
    loads "$OUT/$variant/shared.exe" | grep -qx "lib$library-1.dll" ||
        fail "$variant: the shared program does not load the DLL"
}

both_headers() {
    library=$1
    shift
    whole_core "$library" "$library" -I"$ROOT/include" "$@"
    whole_core "$library-original" "$library" -I"$original" -DTEST_ORIGINAL_HEADER "$@"
    core_run_mixed "$library" "$original" "$@"
}

in_parallel both_headers

# What differs under clang is the thread-local, and how the program reaches a DLL's vtables.
with_clang() {
    CC=$clang
    core_compile clang -I"$original" -DTEST_ORIGINAL_HEADER -DXCO_MT
    set -- thread post drain vtables backtrace
    core_run clang xco-mt static "$@"
    core_run clang xco-mt shared "$@"
}

with_clang
