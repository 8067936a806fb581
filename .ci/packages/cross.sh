#!/bin/sh
# Installs from conda-forge what Debian lacks: a Rust that builds for the other targets, the oldest
# Rust that Cargo.toml allows, Apple's linker, actionlint, and a current Go for the benchmarks.
# tests/ports/lib.sh finds them under $XCO_TOOLCHAINS.
set -eu

root=${XCO_TOOLCHAINS:-$HOME/.cache/xco}
cross=1.94.0
oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1.0/p' "$(dirname "$0")/../../Cargo.toml")

# provide NAME ARGUMENT...: does nothing if the same arguments made it.
provide() {
    prefix=$root/$1
    shift
    if [ "$(cat "$prefix/packages" 2>/dev/null)" = "$*" ]; then
        return
    fi
    if ! command -v micromamba >/dev/null; then
        echo "$0: micromamba is needed to make $prefix" >&2
        exit 1
    fi
    rm -rf "$prefix"
    micromamba create --quiet --yes --override-channels --channel conda-forge \
        --prefix "$prefix" "$@"
    echo "$*" >"$prefix/packages"
}

# Rust's dependencies are a second C toolchain.
provide cross --no-deps "rust=$cross" "rust-src=$cross" actionlint \
    "rust-std-x86_64-unknown-linux-gnu=$cross" "rust-std-aarch64-unknown-linux-gnu=$cross" \
    "rust-std-x86_64-apple-darwin=$cross" "rust-std-aarch64-apple-darwin=$cross"
provide oldest --no-deps "rust=$oldest" "rust-std-x86_64-unknown-linux-gnu=$oldest"
provide go go-nocgo=1.25
provide apple ld64_osx-64=956.6
