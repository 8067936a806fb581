# shellcheck shell=sh
# What every suite shares. A suite begins with
#
#     . "$(dirname "$0")/../lib.sh"
#
# and from there runs in the repository's root under `set -eu`, with $OUT to write in.
# $RUNNER, if set, is an emulator or checker to put in front of test programs.

set -eu

ROOT=$(cd "$(dirname "$0")/../.." && pwd)
cd "$ROOT"

: "${CC:=cc}"
: "${CFLAGS:=-O2 -g}"
: "${BUILD:=$ROOT/build}"
: "${PLATFORM:=$(uname -m | sed 's/^arm64$/aarch64/; s/^amd64$/x86_64/')}"
: "${SCHED_LIBS:=-lpthread -ldl -lm}"
: "${XCO_ORIGINAL:=}"
: "${RUNNER:=}"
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

# compile ARGUMENT...: the C compiler with the project's warnings and the platform and harness
# headers in reach. The caller picks the xco.h: -Iinclude, or the original's directory.
compile() {
    # shellcheck disable=SC2086 # CC and CFLAGS are lists of words.
    $CC -std=c11 -Wall -Wextra -Werror $CFLAGS -I"$ROOT/platform/$PLATFORM" -I"$ROOT/c_tests" "$@"
}

# run PROGRAM ARGUMENT...: runs a program built for the target.
run() {
    # shellcheck disable=SC2086 # RUNNER is a list of words.
    $RUNNER "$@"
}

# run_cases LABEL PROGRAM [FILTER...]: runs a program built on c_tests/test.h and reports each of
# its cases under LABEL.
run_cases() {
    cases_label=$1
    shift
    capture run "$@"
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
