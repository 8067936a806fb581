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

# build_for NAME FLAG: the cases, on each kind of library.
build_for() {
    objects "$OUT/$1" "$2" -O0 -DXCO_MT "$ROOT/c_tests/sched/support.c" \
        "$ROOT"/c_tests/hook/*.c "$ROOT/c_tests/hook/programs/planted.c"
    for kind in a so; do
        link_hook "$1/$kind" $kind "$2" "$OUT/$1"/*.o
    done
}

# passes NAME a|so FILTER...
passes() {
    label="$1, libxco-hook.$2"
    program=$OUT/$1/$2
    shift 2
    check "$label: the cases pass in silence" silent "$program" "$@"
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
    build_for "$CC-asan" -fsanitize=address
    build_for "$CC-tsan" -fsanitize=thread
    for kind in a so; do
        # ASan warns of any swapcontext.
        passes "$CC-asan" $kind -change_of_context
    done
    # TSan reports a misused mutex, turns vfork into fork, and misses a setcontext in a handler.
    # It does not follow a child that skips the fork handlers.
    set -- -misused_mutex -shares_the_memory -change_of_context -skips_the_fork_handlers
    passes "$CC-tsan" a "$@"
    # Here TSan stands in front. Its pthread_once does not call ours. It also takes the whole of our
    # sem_wait for a system call, so it runs a handler at once even when it holds its own locks.
    passes "$CC-tsan" so "$@" -one_time_initialiser -post_a_semaphore
    finds "$CC-asan" overflow heap-buffer-overflow
    finds "$CC-tsan" race "data race"
}

together with_compiler gcc clang

RUNNER='valgrind --quiet --error-exitcode=99 --fair-sched=yes --read-inline-info=no'
RUNNER="$RUNNER --leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite"
build_for valgrind -g
# Valgrind reads all of a call's buffer each time, and all of select's count, even past the sets.
# It reports a bad address, and turns vfork into fork.
passes valgrind so -sends_everything -beyond_its_sets -share_a_listener -at_a_bad_address \
    -shares_the_memory
# It replaces none of the hooked functions, so a case of each kind is enough for the other library.
passes valgrind a every_form_of_read accept_waits wait_for_the_disk leaves_a_look_up \
    a_signal_handler under_a_spin_lock close_ends mutex_of_any_kind own_variables
finds valgrind overflow "0 bytes after a block of size 1"
