# shellcheck shell=sh
# Builds the programs in c_tests/tools and reads the tools' reports. Source it after lib.sh.

# Reports are compared frame by frame, so no call may turn into a jump.
export CFLAGS='-O1 -g -gdwarf-4 -fno-omit-frame-pointer -fno-optimize-sibling-calls'

# objects FOLDER ARGUMENT...: compiles sources, given by absolute path, and the harness.
objects() (
    rm -rf "$1"
    mkdir -p "$1"
    cd "$1" || exit
    shift
    compile -pthread -I"$ROOT/include" -c "$@" "$ROOT/c_tests/test.c"
)

# link PROGRAM libNAME.a|libNAME.so ARGUMENT...
link() (
    program=$1
    library=$LIBDIR/$2
    shift 2
    # shellcheck disable=SC2086 # SCHED_LIBS is a list of words.
    compile -pthread -I"$ROOT/include" -o "$program" "$@" "$library" \
        -Wl,-rpath,"$LIBDIR" $SCHED_LIBS
)

# silent PROGRAM FILTER...: every correct case passes, and nothing at all is written to stderr.
silent() {
    silent_log=$1.errors
    run "$@" -planted 2>"$silent_log" || { cat "$silent_log" && return 1; }
    ! grep '' "$silent_log"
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

# together FUNCTION FIRST SECOND: calls the function with each argument, at the same time.
together() {
    "$1" "$2" >"$OUT/first.log" 2>&1 &
    first_job=$!
    "$1" "$3" >"$OUT/second.log" 2>&1 &
    wait $! || fail "$1 $3 did not run to its end"
    wait "$first_job" || fail "$1 $2 did not run to its end"
    cat "$OUT/first.log" "$OUT/second.log"
}
