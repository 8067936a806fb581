# shellcheck shell=sh
# What the I/O suites share. Source it after lib.sh.

# link_sched PROGRAM ARGUMENT...: builds $OUT/PROGRAM on the static library.
link_sched() {
    link_program=$OUT/$1
    shift
    # shellcheck disable=SC2086 # SCHED_LIBS is a list of words.
    compile -DXCO_MT -Iinclude "$@" "$LIBDIR/libxco-sched.a" $SCHED_LIBS -pthread -o "$link_program"
}

# on_backend NAME FUNCTION
on_backend() {
    export XCO_IO_BACKEND="$1"
    if [ "$1" = io_uring ] && ! refusal=$(run "$OUT/probe"); then
        skip io_uring "refused here: $refusal"
    else
        "$2"
    fi
}

# on_each_backend FUNCTION: calls it with XCO_IO_BACKEND set to each back end of this system. The
# calls mostly wait, so they run side by side.
on_each_backend() {
    if [ "$(uname -s)" = Linux ]; then
        backends="epoll io_uring"
    else
        backends=kqueue
    fi
    link_sched probe c_tests/io/programs/probe.c
    for backend in $backends; do
        on_backend "$backend" "$1" >"$OUT/$backend.log" 2>&1 &
        echo $! >"$OUT/$backend.pid"
    done
    for backend in $backends; do
        wait "$(cat "$OUT/$backend.pid")" || fail "$backend: the suite stopped early"
        cat "$OUT/$backend.log"
    done
}
