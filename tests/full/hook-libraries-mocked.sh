#!/bin/sh
# Libraries of different designs on xco-hook, as the system ships them, each against a mock server
# on loopback. They also run under jemalloc, tcmalloc and ASan. Arguments select cases.
# Cases: mocked-clients
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need g++
need_packages gio-2.0 ldap libevent libmariadb libmemcached libuv libzmq openssl python3-embed \
    jemalloc libtcmalloc_minimal

# Boost and nng have no file for pkg-config.
if ! printf '#include <%s>\n' boost/version.hpp nng/nng.h | g++ -E -x c++ - >/dev/null 2>&1; then
    skip hook-libraries-mocked "Boost or nng is not installed (try make deps)"
    exit 0
fi
# shellcheck source=tests/hook.sh
. tests/hook.sh

cases shared mocked-clients+shared "$@"
for allocator in jemalloc tcmalloc_minimal; do
    with RUNNER="env LD_PRELOAD=$($CC -print-file-name="lib$allocator.so")" \
        cases "$allocator" mocked-clients+shared "$@" -default_stack
done

# LeakSanitizer fails each case that leaves memory behind. It cannot see into Python's own arenas.
with PYTHONMALLOC=malloc cases "static, ASan" mocked-clients+asan "$@" -default_stack
