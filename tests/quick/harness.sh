#!/bin/sh
# The C harness, lib.sh and tests/run go red when they should.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/harness.sh

programs verdicts
verdicts=$program

check_harness "$verdicts"

# totals_are LINE STATUS BODY [VARIABLE=VALUE...]: how tests/run ends on a suite with that body.
totals_are() {
    expected="$1 (status $2)"
    suite=$OUT/tests/sample/sample.sh
    mkdir -p "$(dirname "$suite")"
    printf '#!/bin/sh\n. "%s/tests/lib.sh"\n%s\n' "$ROOT" "$3" >"$suite"
    chmod +x "$suite"
    shift 3
    status=0
    env BUILD="$OUT/build" ONLY= CASE= CI= RUNNER= "$@" tests/run "$(dirname "$suite")" \
        >"$OUT/log" || status=$?
    cat "$OUT/log"
    [ "$(tail -n 1 "$OUT/log") (status $status)" = "$expected" ]
}

check "passes are totalled" totals_are "2 passed, 0 failed" 0 "check a true; check b true"
check "a failed check is counted once" totals_are "1 passed, 1 failed" 1 \
    "check a false; check b true"
check "any step of a function fails its check" totals_are "0 passed, 1 failed" 1 \
    "f() { false; true; }; check a f"
check "check_fails wants a failure and its text" totals_are "0 passed, 2 failed" 1 \
    "check_fails a x echo x; check_fails b x false"
check "a suite that dies fails" totals_are "1 passed, 1 failed" 1 "check a true; false; pass b"
check "a silent suite fails" totals_are "0 passed, 1 failed" 1 ":"
check "a missing tool is a skip" totals_are "0 passed, 0 failed, 1 skipped" 0 "need no-such-tool"
check "a missing tool fails in CI" totals_are "0 passed, 1 failed" 1 "need no-such-tool" CI=true
check "ONLY must name a suite" totals_are "0 passed, 1 failed" 1 "pass a" ONLY=misspelt
check "cases are counted one by one" totals_are "3 passed, 1 failed" 1 \
    "run_cases c '$verdicts' good_ killed"
check "a program without cases fails" totals_are "0 passed, 2 failed" 1 \
    "run_cases a true; run_cases b false"
check "RUNNER goes in front of programs" totals_are "1 passed, 0 failed" 0 \
    "run_cases a 'ok - b'" RUNNER=echo

# The sample suite lies outside the repository, where make would not find the lists of cases.
check "CASE runs the matching cases and no other check" totals_are "1 passed, 0 failed" 0 \
    "check a false; run_cases c '$verdicts'" CASE=good_checks ONLY=sample
check "CASE says how to debug" \
    grep -F "gdb -ex 'break test_fail' --args '$verdicts' --no-fork good_checks" "$OUT/log"
check "CASE keeps a suite's filters, and must match" totals_are "0 passed, 1 failed" 1 \
    "run_cases c '$verdicts' -killed" CASE=killed ONLY=sample

# rebuilds COUNT ARGUMENT...: how often make then runs the compiler, for a program of two files.
rebuilds() {
    expected=$1
    shift
    make_programs OBJECTS="${OUT#"$ROOT"/}/objects" SHELL='sh -x' "$@" verdicts+xco 2>"$OUT/log"
    cat "$OUT/log"
    [ "$(grep -c -e '-Wall.* -o ' "$OUT/log")" -eq "$expected" ]
}

rm -rf "$OUT/objects"
check "make builds a program" rebuilds 3
check "make then finds nothing to do" rebuilds 0
# The make of macOS compares whole seconds.
sleep 1
check "a changed header rebuilds only the file that includes it" rebuilds 2 -W c_tests/test_posix.h
check "a changed library is linked again" rebuilds 1 -W "${LIBDIR#"$ROOT"/}/libxco.a"
check "other flags rebuild everything" rebuilds 3 CFLAGS=-DOTHER
check "the first flags find their objects again" rebuilds 1
check_fails "an unknown variant is refused" "variant named 'misspelt'" programs verdicts+misspelt
