#!/bin/sh
# The example servers, driven by a C client on each back end.
# Cases: servers
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/io.sh
. tests/io.sh

# refuses TEXT EXAMPLE ARGUMENT...
refuses() {
    text=$1
    shift
    example=$1
    shift
    check_fails "$example refuses '$*'" "$text" run "$OUT/$example" "$@"
}

run_suite() {
    run_cases "$XCO_IO_BACKEND" "$OUT/servers"
}

programs echo_server proxy http_server servers
for example in echo_server proxy http_server; do
    refuses "usage: $example" "$example"
done
refuses "echo_server: nonsense: " echo_server nonsense
refuses usage: proxy 127.0.0.1:0 "unix:$OUT/none" 0
refuses usage: proxy 127.0.0.1:0 "unix:$OUT/none" 5s
refuses usage: http_server 65536 1
refuses usage: http_server '' 1
refuses usage: http_server 0 0
refuses usage: http_server 0 257
refuses usage: http_server 0 2x

export EXAMPLES="$OUT"
on_each_backend run_suite
