# shellcheck shell=sh
# What the I/O suites share. Source it after lib.sh.

# on_backend NAME
on_backend() {
    export XCO_IO_BACKEND="$1"
    if [ "$1" = io_uring ] && ! refusal=$(run "$prober"); then
        skip io_uring "refused here: $refusal"
    else
        "$backend_function"
    fi
}

# on_each_backend FUNCTION [VARIANT]: calls it with XCO_IO_BACKEND set to each back end of this
# system. The calls mostly wait, so they run side by side, and their programs must have been built.
# VARIANT is one that any program on these libraries needs.
on_each_backend() {
    backend_function=$1
    programs "probe${2:+"+$2"}"
    prober=$program
    if [ "$(uname -s)" = Linux ]; then
        together on_backend epoll io_uring
    else
        (on_backend kqueue)
    fi
}
