# shellcheck shell=sh
# Reads the reports of the sanitizers, Valgrind, gdb and the simulator. Source it after lib.sh.

# silent PROGRAM FILTER...: every correct case passes, and nothing at all is written to stderr.
silent() {
    silent_log=$1.errors
    run "$@" -planted 2>"$silent_log" || { cat "$silent_log" && return 1; }
    ! grep '' "$silent_log"
}

# check_silent NAME PROGRAM FILTER...: builds a program as `programs` does, and checks that.
check_silent() {
    if [ -n "$CASE" ]; then
        cases "$@" -planted
    else
        silent_name=$1
        programs "$2"
        shift 2
        check "$silent_name" silent "$program" "$@"
    fi
}

# shows_every_fault FILE: a simulator's trace has an event for each kind of fault.
shows_every_fault() {
    for fault in ' cut$' killed 'lost power' restarted paused 'clock off' delayed -EIO -ENOSPC; do
        grep -q -e "$fault" "$1" || { echo "no event says '$fault'" && return 1; }
    done
}

# debug ARGUMENT...: gdb, with xco's commands.
debug() {
    gdb -batch -nx -iex 'set debuginfod enabled off' -x platform/gdb/xco-gdb.py "$@" 2>&1
}

# steps_are_whole FILE: gdb steps through a build of `unwind`, and takes a backtrace each time.
steps_are_whole() {
    debug -ex 'break switch_in_every_way' -ex "run --no-fork coroutines_switch" \
        -x c_tests/tools/step.py "$1" >"$1.steps"
    grep "every backtrace was whole" "$1.steps" || { tail "$1.steps" && return 1; }
}

# stacks: reads a report of a sanitizer, Valgrind or gdb, and prints each stack in it as one line
# of names. The frames of the tool and of the library, whose names may change, are left out.
stacks() {
    awk '
        function flush() {
            if (names != "") print substr(names, 2)
            names = ""
        }
        $1 ~ /^#[0-9]+$/ { name = $3 == "in" ? $4 : $2 }
        $2 ~ /^(at|by)$/ && $3 ~ /^0x/ { name = $4 }
        name == "" || $1 == "#0" { flush() }
        name != "" && /\.c:[0-9]/ && !/libsanitizer|vg_replace/ { names = names " " name }
        { name = "" }
        END { flush() }'
}

# reports PROGRAM CASE TEXT STACK...: the case fails with a report that holds TEXT and each STACK,
# whole: a coroutine's stack must not run on into its resumer's.
reports() {
    report=$1.$2.report
    if run "$1" --no-fork "$2" >"$report" 2>&1; then
        echo "nothing was reported"
        return 1
    fi
    grep -qF -e "$3" "$report" || { cat "$report" && return 1; }
    shift 3
    for stack; do
        stacks <"$report" | grep -qxF "$stack" || { cat "$report" && return 1; }
    done
}
