# shellcheck shell=sh
# What every suite shares. A suite begins with
#
#     . "$(dirname "$0")/../lib.sh"
#
# and from there runs in the repository's root under `set -eu`, with $OUT to write in.
# $RUNNER, if set, is an emulator or checker to put in front of test programs.
#
# With $CASE set, only the cases that have it in their name run, and no other check does. A suite
# names the programs whose cases it runs in a line `# Cases: PROGRAM...`, so that it can be passed
# over when they have no such case.

set -eu

ROOT=$(cd "$(dirname "$0")/../.." && pwd)
programs_with_cases=$(sed -n 's/^# Cases: //p' "$0" | xargs)
cd "$ROOT"

: "${CC:=cc}"
: "${CFLAGS:=-O2 -g}"
: "${BUILD:=$ROOT/build}"
: "${PLATFORM:=$(uname -m | sed 's/^arm64$/aarch64/; s/^amd64$/x86_64/')}"
: "${SCHED_LIBS:=-lpthread -ldl -lm}"
: "${XCO_ORIGINAL:=}"
: "${RUNNER:=}"
: "${CASE:=}"
: "${LIBDIR:=$BUILD/lib}"
# What the compiler adds to a program's name.
EXE=

OUT=$BUILD/tests/$(basename "$0" .sh)
mkdir -p "$OUT"

# A file, not a variable, so that a failure in a subshell or a background job counts too.
failure_mark=$OUT/.failed
rm -f "$failure_mark"
trap '[ ! -e "$failure_mark" ] || exit 1' EXIT

# pass NAME
pass() {
    printf 'ok - %s\n' "$1"
}

# fail NAME
fail() {
    printf 'not ok - %s\n' "$1"
    : >"$failure_mark"
}

# skip NAME REASON: the check cannot run here. In CI everything must run.
skip() {
    if [ "${CI:-}" = true ]; then
        fail "$1: $2"
    else
        printf 'skip - %s: %s\n' "$1" "$2"
    fi
}

# need TOOL...: skips the rest of the suite if one is missing.
need() {
    for need_tool; do
        if ! command -v "$need_tool" >/dev/null; then
            skip "$(basename "$0" .sh)" "$need_tool is not installed (try make deps)"
            exit 0
        fi
    done
}

# need_original: skips the rest of the suite without the original header.
need_original() {
    if [ ! -f "$XCO_ORIGINAL" ]; then
        skip "$(basename "$0" .sh)" "XCO_ORIGINAL does not name the original xco.h"
        exit 0
    fi
}

# need_glibc: skips the rest of the suite unless the compiler builds for Linux with glibc.
need_glibc() {
    case $($CC -dumpmachine) in
    *-linux-gnu | *-linux) ;;
    *) skip "$(basename "$0" .sh)" "it needs Linux with glibc" && exit 0 ;;
    esac
}

# need_packages PACKAGE...: skips the rest of the suite if pkg-config does not know one.
need_packages() {
    need pkg-config
    if ! pkg-config --exists "$@"; then
        skip "$(basename "$0" .sh)" "one of $* is not installed (try make deps)"
        exit 0
    fi
}

# capture COMMAND...: sets $captured_output and $captured_status. The command runs in a subshell;
# `set -e` holds inside it, which it would not if it were the condition of an `if`.
capture() {
    set +e
    captured_output=$(
        exec 2>&1
        set -e
        "$@"
    )
    captured_status=$?
    set -e
}

show_captured() {
    [ -z "$captured_output" ] || printf '%s\n' "$captured_output" | sed 's/^/    /'
}

# check NAME COMMAND...: passes if the command or function succeeds.
check() {
    [ -n "$CASE" ] || prepare "$@"
}

# prepare NAME COMMAND...: a check that cases depend on, so it also runs when $CASE is set.
prepare() {
    check_name=$1
    shift
    capture "$@"
    if [ "$captured_status" -eq 0 ]; then
        pass "$check_name"
    else
        show_captured
        fail "$check_name"
    fi
}

# check_fails NAME TEXT COMMAND...: passes if the command fails and its output contains TEXT.
check_fails() {
    [ -z "$CASE" ] || return 0
    check_name=$1
    check_text=$2
    shift 2
    capture "$@"
    if [ "$captured_status" -ne 0 ] && printf '%s\n' "$captured_output" | grep -qF -e "$check_text"
    then
        pass "$check_name"
    else
        show_captured
        fail "$check_name: expected a failure that says '$check_text'"
    fi
}

# make_programs ARGUMENT...: make cannot take a space in a path, and the repository's may have one.
make_programs() {
    MAKEFLAGS='' make -s -j "$(getconf _NPROCESSORS_ONLN)" -f tests/programs.mk CC="$CC" \
        CFLAGS="$CFLAGS" PLATFORM="$PLATFORM" EXE="$EXE" XCO_ORIGINAL="$XCO_ORIGINAL" \
        BUILD="${BUILD#"$ROOT"/}" OUT="${OUT#"$ROOT"/}" LIBDIR="${LIBDIR#"$ROOT"/}" "$@"
}

# programs PROGRAM...: brings each $OUT/PROGRAM up to date, and sets $program to the last. PROGRAM
# is a name from tests/programs.mk, followed by any number of +VARIANT.
programs() {
    make_programs "$@"
    for program; do
        program=$OUT/$program$EXE
    done
}

# update FILE: writes the standard input there, unless that would change nothing but its time.
update() {
    cat >"$1.new"
    cmp -s "$1.new" "$1" || mv "$1.new" "$1"
}

# compile ARGUMENT...: for the checks of the compiler's or the linker's own behaviour. The caller
# picks the xco.h: -Iinclude, or the original's directory.
compile() {
    # shellcheck disable=SC2086 # CC and CFLAGS are lists of words.
    $CC -std=c11 -Wall -Wextra -Werror $CFLAGS -I"$ROOT/platform/$PLATFORM" -I"$ROOT/c_tests" "$@"
}

# run PROGRAM ARGUMENT...: runs a program built for the target.
run() {
    # shellcheck disable=SC2086 # RUNNER is a list of words.
    $RUNNER "$@"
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

# with VARIABLE=VALUE COMMAND...: runs a command or function with that in its environment.
with() (
    export "${1?}"
    shift
    "$@"
)

# cases LABEL PROGRAM [FILTER...]: builds a program as `programs` does, and runs its cases.
cases() {
    case " $programs_with_cases " in
    *" ${2%%+*} "*) ;;
    *) fail "the suite's line '# Cases:' lacks ${2%%+*}" ;;
    esac
    cases_label=$1
    programs "$2"
    shift 2
    run_cases "$cases_label" "$program" "$@"
}

# how_to_debug FILE CASE: the variables are those through which suites talk to their programs.
how_to_debug() {
    settings=$(env | grep -E -e '^(XCO_(IO|STACK)_[A-Z]*|.SAN_OPTIONS|TEST_LIBRARIES|EXAMPLES)=' \
        -e '^(FIRST_SEED|SEEDS|PYTHONMALLOC)=' | sed "s/=\(.*\)/='\1' /" | tr -d '\n')
    echo "# program: $1${RUNNER:+, run by $RUNNER}"
    echo "# debug:   $settings${SCRATCH:+SCRATCH=\$(mktemp -d) }gdb" \
        "-ex 'break test_fail' --args '$1' --no-fork $2"
}

# run_cases LABEL FILE [FILTER...]: runs a program built on c_tests/test.h and reports each of its
# cases under LABEL.
run_cases() {
    cases_label=$1
    shift
    if [ -n "$CASE" ]; then
        capture run "$@" --list
        [ "$captured_status" -eq 0 ] || { show_captured && fail "$cases_label: cannot list"; }
        matches=$(printf '%s\n' "$captured_output" | tr -d '\r' | grep -F -e "$CASE") || return 0
        # A name may be part of a longer one that the suite leaves out.
        # shellcheck disable=SC2046,SC2086 # lists of words
        set -- "$1" $matches $(printf '%s\n' "$@" | sed -n '/^-/p')
    fi
    capture run "$@"
    if [ -n "$CASE" ]; then
        first_failure=$(printf '%s\n' "$captured_output" | sed -n 's/^not ok - \([^:]*\).*/\1/p')
        how_to_debug "$1" "$(echo "${first_failure:-$2}" | head -n 1)"
    fi
    printf '%s\n' "$captured_output" | awk -v label="$cases_label" '
        match($0, /^(ok|not ok|skip) - /) {
            $0 = substr($0, 1, RLENGTH) label ": " substr($0, RLENGTH + 1)
        }
        { print }'
    if printf '%s\n' "$captured_output" | grep -q '^not ok - '; then
        : >"$failure_mark"
    elif [ "$captured_status" -ne 0 ]; then
        fail "$cases_label: exit status $captured_status"
    elif ! printf '%s\n' "$captured_output" | grep -Eq '^(ok|skip) - '; then
        fail "$cases_label: reported nothing"
    fi
}

# A suite that ONLY names is never passed over. Nor is one whose sources cannot be read here, so
# that it can say why.
if [ -n "$CASE" ] && [ -z "${ONLY:-}" ]; then
    [ -n "$programs_with_cases" ] || exit 0
    if known_cases=$(make_programs list-cases CASES_OF="$programs_with_cases" 2>/dev/null); then
        echo "$known_cases" | grep -qF -e "$CASE" || exit 0
    fi
fi
