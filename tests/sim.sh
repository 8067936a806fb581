# shellcheck shell=sh
# What the simulator's suites share. Source it after lib.sh.

case $($CC -dumpmachine) in
*-linux-gnu | *-linux) ;;
*)
    skip "$(basename "$0" .sh)" "xco-sim needs Linux with glibc"
    exit 0
    ;;
esac

# link_sim PROGRAM a|so ARGUMENT...: builds $OUT/PROGRAM on that kind of library. Other libraries
# go in $other_libraries, since they must come after it.
link_sim() {
    link_program=$OUT/$1
    link_library=$LIBDIR/libxco-sim.$2
    shift 2
    # shellcheck disable=SC2086 # lists of words
    compile -DXCO_MT -Iinclude "$@" "$link_library" ${other_libraries:-} $SCHED_LIBS -pthread \
        -Wl,-rpath,"$LIBDIR" -o "$link_program"
}

# shellcheck disable=SC2034 # The suites use it.
harness='c_tests/test.c c_tests/sched/support.c'
