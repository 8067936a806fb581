#!/bin/sh
# xco builds from each form in which its source is handed out. Those made by git take HEAD.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/ports/lib.sh
. tests/ports/lib.sh
need git clang cmake ninja readelf "$toolchains/cross/bin/actionlint"

commit=$(git rev-parse HEAD)
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
away=$(mktemp -d)
unpacked="$away/a folder/xco-$version"

# link_and_run ARGUMENT...
link_and_run() {
    cc tests/abi/consumer.c "$@" -o "$OUT/program"
    "$OUT/program"
}

make_unpacked() {
    plain env -u CARGO_TARGET_DIR make -C "$unpacked" "$@"
}

# The compiler is a wrapper that records how it is called.
dist_builds_with_settings() {
    plain make dist BUILD="$OUT"
    mkdir "$away/a folder"
    tar -xzf "$OUT/xco-$version.tar.gz" -C "$away/a folder"
    printf '#!/bin/sh\necho "$@" >>%s/calls\nexec cc "$@"\n' "$away" >"$away/logging-cc"
    chmod +x "$away/logging-cc"
    # shellcheck disable=SC2016 # make turns $$ into $, and the loader expands the rest.
    make_unpacked LIBRARIES=xco CC="$away/logging-cc" CFLAGS=-DMARK LDFLAGS='-Wl,-rpath,$$ORIGIN'
    grep -e '-DMARK.*switch\.S' "$away/calls"
    readelf -d "$unpacked/build/lib/libxco.so" | grep 'PATH.*[$]ORIGIN'
}

dist_installs() {
    make_unpacked install PREFIX="$away/my prefix" CARGO=false
    link_and_run -I"$away/my prefix/include/xco" "$away/my prefix/lib/libxco.a"
}

as_subdirectory() {
    cmake_consumer "$OUT/subdirectory" -DWAY=subdirectory -DFROM="$unpacked" \
        '-DCOMPONENTS=xco;sched' -DBUILD_SHARED_LIBS=ON
    consumer_runs "$OUT/subdirectory" shared xco xco-sched
}

as_fetched_content() {
    cmake_consumer "$OUT/fetched" -GNinja -DWAY=fetch -DFROM="file://$ROOT" -DWANTED="$commit" \
        -DCOMPONENTS=mt
    consumer_runs "$OUT/fetched" static xco-mt
}

as_cargo_package() {
    plain cargo package --locked --allow-dirty --target-dir "$OUT/target"
    crate=$OUT/target/package/xco-$version
    link_and_run -I"$crate/include" -I"$crate/platform/$PLATFORM" "$OUT/target/debug/libxco.a"
}

as_git_dependency() {
    plain cargo new --vcs none "$away/user"
    echo "xco = { git = \"file://$ROOT\", rev = \"$commit\" }" >>"$away/user/Cargo.toml"
    plain cargo build --manifest-path "$away/user/Cargo.toml" --target-dir "$away/user/target"
    link_and_run -Iinclude -I"platform/$PLATFORM" "$away"/user/target/debug/deps/libxco*.a
}

check "make dist builds elsewhere, with CC, CFLAGS and LDFLAGS" dist_builds_with_settings
check "make install then needs neither those settings nor cargo" dist_installs
check "add_subdirectory" as_subdirectory
check "FetchContent from a git URL" as_fetched_content
check "cargo package" as_cargo_package
check "a cargo git dependency" as_git_dependency
check_fails "another system is refused by name" "does not support x86_64-unknown-freebsd" \
    make_unpacked CC='clang --target=x86_64-unknown-freebsd'
check_fails "cargo refuses a system that the port does not list" "'linux' on arm, only: none" \
    env PLATFORM=arm cargo check --target-dir "$OUT/target"
check_fails "a compiler for another processor is refused" "needs a C compiler for AArch64" \
    make_unpacked PLATFORM=aarch64
check "the workflow passes actionlint" "$toolchains/cross/bin/actionlint" .github/workflows/ci.yml
rm -rf "$away"
