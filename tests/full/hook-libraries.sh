#!/bin/sh
# hiredis, libpq, libcurl, OpenSSL and SQLite on xco-hook, as the system ships them. It starts Redis
# and PostgreSQL on loopback, in a temporary folder. Arguments select cases.
# Cases: clients
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need redis-server redis-cli pg_config openssl python3 nm setpriv
postgres=$(pg_config --bindir)
need "$postgres/initdb"
need_packages hiredis libpq libcurl openssl sqlite3
# shellcheck source=tests/hook.sh
. tests/hook.sh

free_port() {
    python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# PostgreSQL refuses to run as root.
as_owner() (
    cd "$SCRATCH"
    if [ "$(id -u)" -eq 0 ]; then
        set -- setpriv --reuid=nobody --regid=nogroup --clear-groups "$@"
    fi
    exec "$@"
)

redis_pid=
clean_up() {
    [ -z "$redis_pid" ] || kill "$redis_pid"
    [ ! -e "$SCRATCH/postgres/postmaster.pid" ] ||
        as_owner "$postgres/pg_ctl" --silent -D "$SCRATCH/postgres" -m immediate stop
}

make_certificate() {
    as_owner openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
        -subj /CN=server.test -addext subjectAltName=DNS:server.test,IP:127.0.0.1 \
        -keyout "$KEY" -out "$CERTIFICATE"
}

start_postgres() {
    as_owner "$postgres/initdb" -D "$SCRATCH/postgres" --no-sync --no-locale -U test -A trust
    cat >>"$SCRATCH/postgres/postgresql.conf" <<END
listen_addresses = '127.0.0.1'
port = $POSTGRES_PORT
unix_socket_directories = ''
ssl = on
ssl_cert_file = '$CERTIFICATE'
ssl_key_file = '$KEY'
END
    as_owner "$postgres/pg_ctl" -D "$SCRATCH/postgres" -l "$SCRATCH/postgres.log" --wait start
}

redis_answers() {
    for _ in $(seq 300); do
        [ "$(redis-cli -h 127.0.0.1 -p "$REDIS_PORT" ping)" != PONG ] || return 0
        sleep 0.1
    done
    cat "$OUT/redis.log"
    return 1
}

# unlisted MANUAL: what the libraries import that can block, is not hooked, and is not in the
# manual's section on what still blocks the thread.
unlisted() {
    nm -D --defined-only "$LIBDIR/libxco-hook.so" | awk '{ print $3 }' >"$OUT/hooked"
    grep '^[^#]' c_tests/hook/programs/blocking.txt >"$OUT/blocking"
    sed -n '/^## What still blocks the thread/,/^## /p' "$1" | grep -o "\`[a-z_0-9]*\`" |
        tr -d '`' >"$OUT/listed"
    for library in hiredis pq curl ssl crypto sqlite3; do
        nm -D --undefined-only "$($CC -print-file-name="lib$library.so")" >"$OUT/imports"
        sed -n 's/.* \(.*\)@GLIBC.*/\1/p' "$OUT/imports" | grep -vxFf "$OUT/hooked" |
            sed -E 's/^__//; s/(64)?(_chk|_2)?$//' | grep -xEf "$OUT/blocking" |
            grep -vxFf "$OUT/listed" | sed "s/^/lib$library imports /"
    done
}

manual_is_complete() {
    ! unlisted "$1" | grep .
}

check "every blocking call that the libraries import is hooked or in the manual" \
    manual_is_complete docs/hook.md
sed "s/\`fgets\`//" docs/hook.md >"$OUT/incomplete.md"
check_fails "a call that the manual leaves out is found" "libpq imports fgets" \
    manual_is_complete "$OUT/incomplete.md"

[ "$(id -u)" -ne 0 ] || chown nobody "$SCRATCH"
KEY=$SCRATCH/key.pem CERTIFICATE=$SCRATCH/certificate.pem
REDIS_PORT=$(free_port)
export KEY CERTIFICATE REDIS_PORT
redis-server --bind 127.0.0.1 --port "$REDIS_PORT" --dir "$SCRATCH" --save '' --tcp-backlog 2048 \
    --hz 100 >"$OUT/redis.log" 2>&1 &
redis_pid=$!
prepare "Redis starts" redis_answers
prepare "a certificate is made" make_certificate
POSTGRES_PORT=$(free_port)
export POSTGRES_PORT
prepare "PostgreSQL starts" start_postgres

cases shared clients+shared "$@"
# LeakSanitizer fails each case that leaves memory behind.
cases "static, ASan" clients+asan "$@" -default_stack
