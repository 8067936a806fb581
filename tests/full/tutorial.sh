#!/bin/sh
# Builds the program of each step of docs/tutorial.md, and replays the commands shown with it. Also
# runs the README's first program.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/io.sh
. tests/io.sh
need python3 nc

run_suite() {
    for step in $steps; do
        check "$XCO_IO_BACKEND: step $step prints what the page shows" \
            python3 -B tests/programs/tutorial.py replay "$OUT" "$step"
    done
}

readme_greets() {
    awk '/^```/ && found { exit } found; /^```c$/ { found = 1 }' README.md |
        update "$OUT/readme.c"
    programs readme
    run "$OUT/readme" >"$OUT/readme.out"
    printf 'Hello, world\nHello, moon\n' | diff - "$OUT/readme.out"
}

check "the README's first program runs" readme_greets

rm -rf "$OUT"/[0-9]*
python3 -B tests/programs/tutorial.py write "$OUT"
steps=$(cd "$OUT" && echo [0-9]*)
for step in $steps; do
    with OUT="$OUT/$step" programs tutorial
    mv "$OUT/$step/tutorial" "$OUT/$step/shout"
done
check "examples/shout.c is the last step's program" diff -u examples/shout.c "$OUT/$step/shout.c"
on_each_backend run_suite
