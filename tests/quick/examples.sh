#!/bin/sh
# Builds every program in examples/, and runs those that have files in examples/expected/:
#
#     NAME.out       its exact standard output
#     NAME.match     or extended regular expressions, one a line, that its standard output and
#                    error must match, in that order
#     NAME.signal    the signal that kills it; without this file it must exit with 0
#
# To add an example, add those files. Its source decides which library it links.

# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

# matches_in_order PATTERNS FILE...
matches_in_order() {
    awk 'NR == FNR { patterns[++count] = $0; next }
         found < count && $0 ~ patterns[found + 1] { found++ }
         END { if (found < count) { print "no match for: " patterns[found + 1]; exit 1 } }' "$@"
}

# behaves NAME
behaves() {
    expected=examples/expected/$1
    status=0
    (cd "$OUT" && run "./$1") >"$OUT/$1.stdout" 2>"$OUT/$1.stderr" || status=$?
    cat "$OUT/$1.stdout" "$OUT/$1.stderr"
    echo "exit status $status"

    if [ -f "$expected.signal" ]; then
        [ "$status" -gt 128 ]
        [ "$(kill -l "$status")" = "$(cat "$expected.signal")" ]
    else
        [ "$status" -eq 0 ]
    fi
    if [ -f "$expected.out" ]; then
        diff -u "$expected.out" "$OUT/$1.stdout"
    fi
    if [ -f "$expected.match" ]; then
        matches_in_order "$expected.match" "$OUT/$1.stdout" "$OUT/$1.stderr"
    fi
}

for file in examples/*.c; do
    name=$(basename "$file" .c)
    check "$name builds" programs "$name"
    if [ -f "examples/expected/$name.out" ] || [ -f "examples/expected/$name.match" ]; then
        check "$name prints what it should" behaves "$name"
    fi
done
