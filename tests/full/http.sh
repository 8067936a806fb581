#!/bin/sh
# The HTTP example under real curl and wrk, directly and through the proxy example, on loopback.

# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/io.sh
. tests/io.sh

need curl wrk timeout

# start EXAMPLE ARGUMENT...: sets $pid and $address. The time limit ends a server that a failed
# suite leaves behind.
start() {
    example=$1
    shift
    announcement=$OUT/$XCO_IO_BACKEND.fifo
    rm -f "$announcement"
    mkfifo "$announcement"
    timeout --foreground -s KILL 60 "$OUT/$example" "$@" >"$announcement" &
    pid=$!
    read -r _ _ address <"$announcement"
}

# stop EXAMPLE PID
stop() {
    status=0
    kill -TERM "$2" || status=$?
    wait "$2" || status=$?
    check "$XCO_IO_BACKEND: $1 stops cleanly on SIGTERM" [ "$status" -eq 0 ]
}

# fetch EXPECTED CURL_ARGUMENT...: compares each body, status and count of new connections.
fetch() {
    expected=$1
    shift
    got=$(curl -q -sS --noproxy '*' --max-time 20 -w '%{http_code} %{num_connects};' "$@")
    got=$(printf '%s' "$got" | tr '\n' ' ')
    echo "got: $got"
    [ "$got" = "$expected" ]
}

# survives_load URL
survives_load() {
    report=$OUT/$XCO_IO_BACKEND.wrk
    wrk --threads 1 --connections 100 --duration 1s --timeout 20s "$1" >"$report"
    cat "$report"
    awk '/requests in/ { requests = $1 } /Socket errors|Non-2xx/ { errors = 1 }
         END { exit errors || requests < 100 }' "$report"
}

# exercise ROUTE URL
exercise() {
    label="$XCO_IO_BACKEND, $1"
    hello='Hello, world! 200'
    check "$label: curl reuses its connection" fetch "$hello 1;$hello 0;" "$2" "$2"
    check "$label: HTTP/1.0 is not kept alive" fetch "$hello 1;$hello 1;" --http1.0 "$2" "$2"
    check "$label: a body is refused" fetch '501 1;' --data body "$2"
    check "$label: wrk sees no error" survives_load "$2"
}

run_suite() {
    start http_server 0 2
    server=$pid
    exercise direct "http://$address/"
    start proxy 127.0.0.1:0 "$address" 20000
    exercise proxied "http://$address/"
    stop proxy "$pid"
    stop http_server "$server"
}

programs http_server proxy
on_each_backend run_suite
