#!/bin/sh
# A program survives the dlclose of a plugin that has the static library inside it.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

# shellcheck disable=SC2086 # SCHED_LIBS is a list of words.
compile -DXCO_MT -Iinclude -fPIC -shared c_tests/plugin/plugin.c "$LIBDIR/libxco-sched.a" \
    $SCHED_LIBS -o "$OUT/plugin.so"
compile -DPLUGIN="\"$OUT/plugin.so\"" c_tests/test.c c_tests/plugin/host.c -pthread -ldl \
    -o "$OUT/host"
run_cases plugin "$OUT/host"
