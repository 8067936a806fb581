#!/bin/sh
# Libraries of different designs on xco-hook, as the system ships them, each against a mock server
# on loopback. They also run under jemalloc, tcmalloc and ASan. Arguments select cases.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need g++ pkg-config
packages='gio-2.0 ldap libevent libmariadb libmemcached libuv libzmq openssl python3-embed'
allocators='jemalloc tcmalloc_minimal'

# Boost and nng have no file for pkg-config.
# shellcheck disable=SC2086 # a list of words
if ! pkg-config --exists $packages jemalloc libtcmalloc_minimal ||
    ! printf '#include <%s>\n' boost/version.hpp nng/nng.h | g++ -E -x c++ - >/dev/null 2>&1; then
    skip hook-libraries-mocked "a package of .ci/packages/hook.txt is missing (try make deps)"
    exit 0
fi
# shellcheck source=tests/hook.sh
. tests/hook.sh

sources=c_tests/hook/libraries/mocked
# Asio needs the definitions that pkg-config supplies for xco-hook.
defines=$(MACHINE=$($CC -dumpmachine) VERSION=0 sh -c \
    '. platform/packaging/library.sh && describe xco-hook && echo "$defines"')
# shellcheck disable=SC2086 # They are a list of words.
g++ -std=c++17 -Wall -Wextra -Werror -g $defines -c "$sources/asio.cpp" -o "$OUT/asio.o"

# shellcheck disable=SC2046,SC2086 # lists of words
link_cases() {
    link_hook "$@" $hook_support c_tests/hook/libraries/common.c "$sources"/*.c "$OUT/asio.o" \
        $(pkg-config --cflags $packages) -Wl,--no-as-needed "$LIBDIR/libxco-hook.$2" \
        "$OUT/libresolver.so" $(pkg-config --libs $packages) -lnng -lstdc++
}

link_cases shared so -O0
run_cases shared "$OUT/shared" "$@"
for allocator in $allocators; do
    run_cases "$allocator" env LD_PRELOAD="$($CC -print-file-name="lib$allocator.so")" \
        "$OUT/shared" "$@" -default_stack
done

# LeakSanitizer fails each case that leaves memory behind. It cannot see into Python's own arenas.
link_cases static a -O0 -fsanitize=address
run_cases "static, ASan" env PYTHONMALLOC=malloc "$OUT/static" "$@" -default_stack
