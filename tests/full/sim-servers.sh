#!/bin/sh
# Debian's servers, databases and interpreters, unchanged, as simulated hosts. Those that keep data
# go through SEEDS seeds of partitions, kills and power cuts. See docs/simulation-software.md.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

: "${SEEDS:=32}"
PATH=$PATH:/usr/sbin

need_glibc
if [ "$PLATFORM" != x86_64 ]; then
    skip sim-servers "programs are hosts only on x86-64" && exit 0
fi
need redis-server memcached nginx haproxy mosquitto etcd node ruby perl lua5.4 sqlite3 \
    /usr/bin/python3
need_packages rocksdb

# The arguments of xco_sim_set_disk_order.
unordered=0 names=2 ordered=3

faults() {
    "$OUT/server-faults" "$@"
}

# redis MODE ORDER COUNT APPENDFSYNC: Redis would fork for a snapshot, or to rewrite its log.
redis() {
    faults "$1" durable "$2" 0 "$3" redis-server --protected-mode no --save '' \
        --auto-aof-rewrite-percentage 0 --appendonly yes --appendfsync "$4"
}

# cache MODE COUNT
cache() {
    faults "$1" cached $unordered 0 "$2" memcached -u root -t 4
}

# store NAME MODE ORDER COUNT VARIANT
store() {
    faults "$2" durable "$3" 0 "$4" "$OUT/$1-store" "$5"
}

# replays COMMAND...: it succeeds twice, and prints the same digests.
replays() {
    first=$("$@")
    second=$("$@")
    if [ -z "$first" ] || [ "$first" != "$second" ]; then
        printf 'the digests differ:\n%s\n\n%s\n' "$first" "$second"
        return 1
    fi
}

# serves REQUEST PORT EXPECTED PROGRAM...: the request is a format for printf.
serves() {
    request=$1
    shift
    # shellcheck disable=SC2059
    printf "$request" | "$OUT/server-job" c_tests/sim/servers/files "$@"
}

serves_a_file() {
    serves 'GET /hello.txt HTTP/1.0\r\n\r\n' 80 'hello from the disk' "$@"
}

succeeds() {
    serves '' - - "$@"
}

prepare "servers: the tests build" programs server-faults server-job leveldb-store rocksdb-store

check "redis: with appendfsync always, no write is lost in $SEEDS seeds" \
    redis explore $ordered "$SEEDS" always
check_fails "redis: with appendfsync no, it is caught losing a write" "lost write" \
    redis explore $ordered 100 no
check_fails "redis: it refuses a log that ends in zeros" "Bad file format" \
    redis explore $names 400 always
check "redis: a seed has the same digest in another process" \
    replays redis digests $ordered 3 always

check "memcached: no reply is wrong in $SEEDS seeds" cache explore "$SEEDS"
check "memcached: a seed has the same digest in another process" replays cache digests 3

for name in leveldb rocksdb; do
    check "$name: on an ordered disk, no write is lost in $SEEDS seeds" \
        store $name explore $ordered "$SEEDS" sync
    check_fails "$name: without syncs, it is caught losing a write" "lost write" \
        store $name explore $ordered 100 nosync
    check "$name: a seed has the same digest in another process" \
        replays store $name digests $ordered 2 sync
done
# These go on after a failure, since the first may be of another kind.
check_fails "leveldb: with names out of order, it loses its manifest" "CURRENT points to" \
    store leveldb digests $unordered 25 careful
check_fails "rocksdb: it does not sync the name of its directory" "lost write" \
    store rocksdb digests $unordered 15 sync

check "nginx proxies a file" replays serves_a_file nginx -e stderr -c /data/nginx.conf
check "haproxy proxies a file" replays serves_a_file haproxy -db -f haproxy.cfg
check "python serves a file" replays serves_a_file /usr/bin/python3 -m http.server 80
check "node serves a file" replays serves_a_file node server.js
check "node lists its addresses" replays succeeds node interfaces.js
check "ruby serves a file" replays serves_a_file ruby server.rb
check "perl serves a file" replays serves_a_file perl server.pl
check "lua copies a file" replays succeeds lua5.4 job.lua
check "sqlite3 fills a table" replays succeeds sqlite3 -bail numbers.db '.read job.sql'
# MQTT's CONNECT, SUBSCRIBE and PUBLISH.
check "mosquitto delivers a message" replays serves \
    '\020\015\0\4MQTT\4\2\0\74\0\1c\202\6\0\1\0\1t\0\060\10\0\1thello' 1883 hello \
    mosquitto -c mosquitto.conf
check "etcd stores a key" replays serves \
    'PUT /v2/keys/k?value=hello HTTP/1.0\r\n\r\n' 2379 '"value":"hello"' etcd --enable-v2 \
    --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls http://server:2379
check "/proc and the files that show through answer as on Linux" \
    replays succeeds /usr/bin/python3 system.py
