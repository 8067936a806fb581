# shellcheck shell=sh
# Checks C++ exceptions in coroutines. Source it after lib.sh.

# prints TEXT COMMAND...
prints() {
    wanted=$1
    shift
    printed=$("$@" 2>&1)
    echo "$printed"
    [ "$printed" = "$wanted" ]
}

# check_exceptions LABEL PROGRAM: runs each case of a build of c_tests/tools/exceptions.cpp.
check_exceptions() {
    check "$1: a coroutine catches its own exception" \
        prints "unwound 1 unwound 2 " run "$2" caught
    check "$1: an exception that escapes terminates" prints "terminated " run "$2" escaping
    check "$1: suspended handlers may end in reverse order" \
        prints "2 1 " run "$2" nested-handlers
    check "$1: in any other order they swap exceptions" \
        prints "2 1 " run "$2" crossed-handlers
    check "$1: an exception_ptr survives any order" prints "1 2 " run "$2" saved
}
