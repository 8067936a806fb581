# shellcheck shell=sh
# What the suites for xco-hook share. Source it after lib.sh.

case $($CC -dumpmachine) in
*-linux-gnu | *-linux) ;;
*)
    skip "$(basename "$0" .sh)" "xco-hook needs Linux with glibc"
    exit 0
    ;;
esac

# Not under $OUT, whose path may be too long for a Unix socket, and closed to a server's user.
SCRATCH=$(mktemp -d)
export SCRATCH
# shellcheck disable=SC2154 # lib.sh sets it.
trap 'clean_up; rm -rf "$SCRATCH"; [ ! -e "$failure_mark" ] || exit 1' EXIT
trap 'exit 1' INT TERM

# A suite that starts a server defines this again.
clean_up() {
    :
}

compile -shared -fPIC c_tests/hook/programs/resolver.c -ldl -o "$OUT/libresolver.so"

# The libraries that c_tests/hook/state.c loads. On AArch64 descriptors are the default.
export TEST_LIBRARIES="$OUT"
case $PLATFORM in
aarch64) plain=-mtls-dialect=trad descriptors=-mtls-dialect=desc ;;
*) plain=-mtls-dialect=gnu descriptors=-mtls-dialect=gnu2 ;;
esac
for kind in "plain $plain" "exported -DEXPORTED" "descriptors $descriptors"; do
    gcc -O2 -Wall -Wextra -Werror -shared -fPIC "${kind#* }" c_tests/hook/programs/per_thread.c \
        -o "$OUT/libper-thread-${kind% *}.so"
done

# link_hook PROGRAM a|so ARGUMENT...: builds $OUT/PROGRAM on that kind of library, with the
# stand-in resolver between it and libc.
link_hook() {
    link_program=$OUT/$1
    link_library=$LIBDIR/libxco-hook.$2
    shift 2
    # shellcheck disable=SC2086 # SCHED_LIBS is a list of words.
    compile -DXCO_MT -Iinclude "$@" "$link_library" -Wl,--no-as-needed "$OUT/libresolver.so" \
        -Wl,--as-needed $SCHED_LIBS -pthread -Wl,-rpath,"$LIBDIR" -o "$link_program"
}

# The harness, and what the cases share.
# shellcheck disable=SC2034 # The suites use it.
hook_support='c_tests/test.c c_tests/sched/support.c c_tests/hook/fixtures.c'
