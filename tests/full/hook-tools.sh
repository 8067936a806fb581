#!/bin/sh
# xco-hook under the sanitizers and Valgrind. gcc's sanitizers are shared libraries and clang's are
# static, so with our two kinds of library they stand before, behind and beside the hooks.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need gcc clang valgrind
. tests/tools.sh
# shellcheck source=tests/hook.sh
. tests/hook.sh

export TSAN_OPTIONS=atexit_sleep_ms=0

# with_tool NAME FLAG FILTER...
with_tool() {
    tool=$1
    flag=$2
    shift 2
    objects "$OUT/$tool" "$flag" -O0 -DXCO_MT "$ROOT/c_tests/sched/support.c" \
        "$ROOT"/c_tests/hook/*.c "$ROOT/c_tests/hook/programs/planted.c"
    for kind in a so; do
        link_hook "$tool/$kind" $kind "$flag" "$OUT/$tool"/*.o
        check "$tool, libxco-hook.$kind: the cases pass in silence" silent "$OUT/$tool/$kind" "$@"
    done
}

# finds NAME CASE TEXT. The harness sets no time limit on a case that runs in place.
finds() (
    RUNNER="timeout -s KILL 30 $RUNNER"
    for kind in a so; do
        check "$1, libxco-hook.$kind: $2 is reported" reports "$OUT/$1/$kind" "planted_$2" "$3"
    done
)

with_compiler() {
    CC=$1
    with_tool "$CC-asan" -fsanitize=address
    finds "$CC-asan" overflow heap-buffer-overflow
    # TSan has its own pthread_once, which does not call ours, and it reports a misused mutex.
    with_tool "$CC-tsan" -fsanitize=thread -one_time_initialiser -misused_mutex
    finds "$CC-tsan" race "data race"
}

together with_compiler gcc clang

# Valgrind reads all of a call's buffer each time, and all of select's count, even past the sets.
RUNNER='valgrind --quiet --error-exitcode=99 --fair-sched=yes --leak-check=full'
RUNNER="$RUNNER --show-leak-kinds=definite --errors-for-leak-kinds=definite"
with_tool valgrind -g -sends_everything -beyond_its_sets -share_a_listener
finds valgrind overflow "0 bytes after a block of size 1"
