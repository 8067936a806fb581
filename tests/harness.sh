# shellcheck shell=sh
# Checks the C harness. Source it after lib.sh.

# check_harness PROGRAM: a build of c_tests/harness/verdicts.c passes and fails as it should.
check_harness() {
    check "sound cases pass" run "$1" good_
    check "-WORD leaves cases out" run "$1" good_ killed -killed
    check_fails "CHECK fails" "check failed: 1 > 2" run "$1" false_condition
    check_fails "CHECK_EQ shows both values" "is 4294967296 (0x100000000), expected 0" \
        run "$1" unequal_high_bits
    check_fails "CHECK_STR fails" 'is "ab", expected "a"' run "$1" unequal_strings
    check_fails "CHECK_CONTAINS fails" 'lacks "x"' run "$1" missing_text
    check_fails "a signal fails the case" "not ok - killed" run "$1" killed
    check_fails "exit(0) fails the case" "exited before its end" run "$1" early_exit
    check_fails "a hang fails the case" "still running" with TEST_TIME_LIMIT=1 run "$1" endless
    check_fails "a filter must match" "no case was selected" run "$1" misspelt
    check "a case may skip" with CI= run "$1" cannot_run
    check_fails "a case may not skip in CI" "not ok - cannot_run" with CI=true run "$1" cannot_run
}
