#!/bin/sh
# xco-hook under the sanitizers and Valgrind. gcc's sanitizers are shared libraries and clang's are
# static, so with our two kinds of library they stand before, behind and beside the hooks.
# Cases: hook-planted
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need gcc clang valgrind
. tests/tools.sh
# shellcheck source=tests/hook.sh
. tests/hook.sh

export TSAN_OPTIONS=atexit_sleep_ms=0

# passes NAME a|so FILTER...: $variants says how the cases are built.
passes() {
    label="$1, libxco-hook.$2"
    linkage=$([ "$2" = a ] && echo static || echo shared)
    shift 2
    check_silent "$label: the cases pass in silence" "hook-planted+$variants+$linkage" "$@"
}

# finds NAME CASE TEXT. The harness sets no time limit on a case that runs in place.
finds() (
    RUNNER="timeout -s KILL 30 $RUNNER"
    for kind in a:static so:shared; do
        check "$1, libxco-hook.${kind%:*}: $2 is reported" \
            reports "$OUT/hook-planted+$variants+${kind#*:}" "planted_$2" "$3"
    done
)

with_compiler() {
    name=$1
    variants=$name+asan
    # ASan warns of any swapcontext.
    passes "$name-asan" a -change_of_context
    passes "$name-asan" so -change_of_context
    finds "$name-asan" overflow heap-buffer-overflow

    variants=$name+tsan
    # TSan reports a misused mutex, turns vfork into fork, and misses a setcontext in a handler.
    # It does not follow a child that skips the fork handlers.
    set -- -misused_mutex -shares_the_memory -change_of_context -skips_the_fork_handlers
    passes "$name-tsan" a "$@"
    # Here TSan stands in front. Its pthread_once does not call ours. It also takes the whole of our
    # sem_wait for a system call, so it runs a handler at once even when it holds its own locks.
    passes "$name-tsan" so "$@" -one_time_initialiser -post_a_semaphore
    finds "$name-tsan" race "data race"
}

together with_compiler gcc clang

RUNNER='valgrind --quiet --error-exitcode=99 --fair-sched=yes --read-inline-info=no'
RUNNER="$RUNNER --leak-check=full --show-leak-kinds=definite --errors-for-leak-kinds=definite"
variants=frames
# Valgrind reads all of a call's buffer each time, and all of select's count, even past the sets.
# It reports a bad address, and turns vfork into fork.
passes valgrind so -sends_everything -beyond_its_sets -share_a_listener -at_a_bad_address \
    -shares_the_memory
# It replaces none of the hooked functions, so a case of each kind is enough for the other library.
passes valgrind a every_form_of_read accept_waits wait_for_the_disk leaves_a_look_up \
    a_signal_handler under_a_spin_lock close_ends mutex_of_any_kind own_variables
finds valgrind overflow "0 bytes after a block of size 1"
