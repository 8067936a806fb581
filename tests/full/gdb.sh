#!/bin/sh
# gdb's own backtraces, and the commands of xco-gdb.py on a process and on a core file.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/tools.sh
need gdb strip

# gcore gives up on a mapping that has guards inside it.
export XCO_STACK_GUARD=mprotect

# answer COMMAND: what the session in $transcript printed for the command.
answer() {
    awk -v command="+$1" '/^\+[a-z]/ { wanted = $0 == command } wanted && !/^\+/' \
        "$transcript"
}

# says COMMAND PATTERN
says() {
    answer "$1"
    answer "$1" | grep -Eq -e "$2"
}

# shows COMMAND STACK: the frames of the program are these, and gdb understood all the others.
shows() {
    answer "$1"
    [ "$(answer "$1" | stacks)" = "$2" ]
    ! answer "$1" | grep -E 'Backtrace stopped|Python|0x0+ in'
}

# begins_near COMMAND FUNCTION: that is one of the first two frames.
begins_near() {
    answer "$1" | grep '^#' | head -n 2 | grep -w "$2"
}

# look CASE COMMANDS: runs the commands on $program where it stops, and again on a core file.
look() {
    printf 'set trace-commands on\n%s\n' "$2" >"$OUT/commands"
    set -- -ex 'break stop_here' -ex "run --no-fork $1" -ex "gcore $OUT/core"
    debug "$@" -x "$OUT/commands" -ex continue "$program" >"$OUT/process" || true
    debug -x "$OUT/commands" "$program" "$OUT/core" >"$OUT/core file" || true
    rm -f "$OUT/core"
}

coroutines() {
    look coroutines 'bt
xco bt suspended
xco bt -full &suspended
xco bt awaiting
xco bt unstarted
xco bt finished
xco bt running
up
xco bt (void *)&suspended
frame
backtrace'
    for target in process "core file"; do
        transcript=$OUT/$target
        label="$1, $target"
        check "$label: bt ends at the coroutine's entry" shows bt "stop_here running_body"
        check "$label: a suspended coroutine" \
            shows "xco bt suspended" "suspend_holding suspended_body"
        check "$label: its locals" says "xco bt -full &suspended" "sum = 4242"
        check "$label: a cotask in xco_await" shows "xco bt awaiting" awaiting_body
        check "$label: a new coroutine" says "xco bt unstarted" "not started"
        check "$label: a dead coroutine" says "xco bt finished" "has finished"
        check "$label: a running coroutine shows its resumer" \
            says "xco bt running" "test_case_coroutines_go_on"
        check "$label: the selected frame stays" says frame "^#1 .*running_body"
        check "$label: the thread's own stack stays" shows backtrace "stop_here running_body"
    done
    transcript=$OUT/process
    check "$1: the program goes on afterwards" says continue "exited normally"
}

fibers() {
    look fibers 'xco fibers
xco bt 2
xco bt sleeper
xco bt
bt'
    for target in process "core file"; do
        transcript=$OUT/$target
        label="$1, $target"
        for line in '1 "yielder" .*: ready in yielding_body at .*parked.c:[0-9]+' \
            '2 "sleeper" .*: waiting in sleeping_body at' \
            '3 "stopper" .*: running' '1 "elsewhere" .*: not started'; do
            check "$label: fiber ${line%% .*} is listed" says "xco fibers" "^  fiber $line"
        done
        check "$label: a fiber by its id" shows "xco bt 2" sleeping_body
        check "$label: a fiber by its handle" shows "xco bt sleeper" sleeping_body
        check "$label: the library's inner frames are left out" begins_near "xco bt 2" sleeping_body
        check "$label: every fiber" says "xco bt" "^#.* yielding_body"
        check "$label: bt ends at the fiber's entry" shows bt "stop_here stopping_body"
    done
    transcript=$OUT/process
    check "$1: the fibers go on afterwards" says continue "exited normally"
}

programs parked
coroutines libxco.a
check_fails "xco bt refuses what is no coroutine" "never is not a coroutine" \
    debug -ex 'break stop_here' -ex 'run --no-fork' -ex 'xco bt never' "$program"
programs parked+with-fibers+collected
fibers libxco-sched.a

# As a distribution ships it.
mkdir -p "$OUT/stripped"
cp -P "$LIBDIR"/libxco*.so* "$OUT/stripped"
strip "$OUT/stripped"/*.so
built=$LIBDIR LIBDIR=$OUT/stripped
programs parked+with-fibers+shared
LIBDIR=$built
coroutines "stripped libxco-sched.so"
fibers "stripped libxco-sched.so"

if [ "$PLATFORM" = x86_64 ]; then
    programs unwind+xco-mt
    check "a backtrace is whole from every instruction" steps_are_whole "$program"
else
    skip "a backtrace is whole from every instruction" "its program is written for x86-64"
fi

# replay NAME COMMANDS ARGUMENT...: runs the commands on a simulation whose hosts run the arguments.
replay() {
    transcript=$OUT/$1
    printf 'set breakpoint pending on\nset trace-commands on\n%s\n' "$2" >"$OUT/commands"
    shift 2
    with XCO_SIM_SEED=0 debug -x "$OUT/commands" --args "$program" "$@" >"$transcript" || true
}

# begins COMMAND STACK: libc's frames follow these, with sources if its debug information is there.
begins() {
    answer "$1"
    answer "$1" | stacks | grep -Eq "^$2( |\$)"
}

# lacks COMMAND PATTERN
lacks() {
    says "$1" .
    ! answer "$1" | grep -E -e "$2"
}

# ends_quietly COMMAND
ends_quietly() {
    says "$1" "exited normally"
    ! grep -E 'SIGSYS|SIGSEGV|Python|xco: ' "$transcript"
}

hosts() {
    replay breakpoints 'break stop_here
run
bt
next 2
print calls
continue
cont
backtrace
print calls + 0
conti
info files' "$hosted"
    check "$1: a pending breakpoint stops in a program" says run "stop_here \(number=42\)"
    check "$1: bt shows the program's thread" begins bt "stop_here thread_body"
    check "$1: next goes over a system call" says "next 2" "calls\+\+"
    check "$1: it stops in the other host too" says continue "stop_here \(number=42\)"
    check "$1: it stops again after a restart" begins backtrace "stop_here thread_body"
    check "$1: the globals are those of the new boot" says "print calls + 0" " = 0$"
    check "$1: no system call or rdtsc stops the replay" ends_quietly conti
    check "$1: no program's symbols are left" lacks "info files" "^[[:space:]]*0x000020"
}

# faults ADDRESS
faults() {
    replay "$1" 'run
bt
continue' "$hosted" "$1"
    check "a program's store at a $1 address stops the replay" says run SIGSEGV
    check "bt shows that store at a $1 address" begins bt "store_at main"
    check "the run then fails for the $1 address" says continue "seed 0 failed"
}

if [ "$PLATFORM" = x86_64 ]; then
    programs hosted
    hosted="$OUT/a hosted program"
    cp "$program" "$hosted"
    programs hosting
    hosts libxco-sim.a
    faults null
    faults wild
    LIBDIR=$OUT/stripped
    programs hosting+shared
    hosts "stripped libxco-sim.so"
else
    skip "programs as hosts" "they run only on x86-64"
fi
