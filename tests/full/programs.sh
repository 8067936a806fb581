#!/bin/sh
# The job runner and the examples that use other libraries, on loopback and on each back end.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/io.sh
. tests/io.sh
need openssl python3
need_packages libcurl openssl libuv glib-2.0

# fits FILE LINES
fits() {
    awk -v most="$2" 'length > 100 { wide = 1 } END { print NR; exit wide || NR > most }' "$1"
}

run_suite() {
    for name in $cases; do
        check "$XCO_IO_BACKEND: $name" python3 -B tests/programs/examples.py "$OUT" "$name"
    done
}

check "the crawler fits in 60 lines" fits examples/libraries/crawler.c 60
check "the chat server fits in 90 lines" fits examples/libraries/chat_server.c 90
check "the job runner fits in 45 lines" fits examples/job_runner.c 45

programs crawler chat_server inside_libuv inside_glib job_runner
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -days 2 \
    -keyout "$OUT/chat.pem" -out "$OUT/chat.pem" 2>"$OUT/openssl.log"
cases=$(python3 -B tests/programs/examples.py --list)
on_each_backend run_suite
