# shellcheck shell=sh
# What the I/O suites share. Source it after lib.sh.

# on_backend NAME
on_backend() {
    export XCO_IO_BACKEND="$1"
    if [ "$1" = io_uring ] && ! refusal=$(run "$OUT/probe"); then
        skip io_uring "refused here: $refusal"
    else
        "$backend_function"
    fi
}

# on_each_backend FUNCTION: calls it with XCO_IO_BACKEND set to each back end of this system. The
# calls mostly wait, so they run side by side. Their programs must have been built.
on_each_backend() {
    backend_function=$1
    programs probe
    if [ "$(uname -s)" = Linux ]; then
        together on_backend epoll io_uring
    else
        (on_backend kqueue)
    fi
}
