#!/bin/sh
# x86-64 with musl, fully static.
# Cases: core
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/ports/lib.sh
. tests/ports/lib.sh
need musl-gcc
use_rust_source core

build CC=musl-gcc RUST_TARGET=x86_64-unknown-linux-musl LIBRARIES='xco xco-mt'
CC='musl-gcc -static'

loads_nothing() {
    readelf -lW "$1" >"$1.segments"
    ! grep -E 'INTERP|DYNAMIC' "$1.segments"
}

static_core() {
    cases "$1, static" "core+$1"
    check "$1: the program loads nothing" loads_nothing "$program"
}

together static_core xco xco-mt
