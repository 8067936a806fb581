#!/bin/sh
# The committed headers are what the generator writes, and any compiler takes them.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/abi/lib.sh
. tests/abi/lib.sh
need gcc g++ clang clang++

generator=$BUILD/tools/debug/xco-header
build_tool include/generator

# check_after FILE TEXT: checks the headers of a copy of the source, with TEXT added to FILE.
check_after() {
    rm -rf "$OUT/copy"
    mkdir "$OUT/copy"
    cp -R Cargo.toml cbindgen.toml include src "$OUT/copy"
    echo "$2" >>"$OUT/copy/$1"
    "$generator" --check "$OUT/copy"
}

new_export='#[unsafe(no_mangle)] pub extern "C" fn xco_new() {}'
check "the headers are up to date" "$generator" --check
check_fails "a new export makes the header stale" "include/xco.h is stale" \
    check_after src/core/mach.rs "$new_export"
check_fails "a file with exports must be in a topic" "src/new.rs exports xco_new" \
    check_after src/new.rs "$new_export"
check_fails "an export may only use types that C knows" "xco_new uses String" \
    check_after src/core/mach.rs '#[unsafe(no_mangle)] pub extern "C" fn xco_new(text: String) {}'

# shellcheck disable=SC2016 # The backticks are Markdown.
reads_as_c() {
    ! grep -nE -e '\[`|```|# Safety|# Implementation' -e '[a-z]::[A-Za-z]|Ptr<|Option<|r#' \
        -e '\bNone\b' -e '.{101}' include/*.h
}
check "the headers read as C, in 100 columns" reads_as_c

# is_clean LIBRARY COMPILER FLAG...: the header compiles by itself, and in a program that runs.
is_clean() {
    library=$1
    shift
    set -- "$@" -Wall -Wextra -Wpedantic -Werror -Iinclude -I"platform/$PLATFORM" \
        "$(mode_of "$library")"
    echo "#include <$(header_of "$library")>" >"$OUT/alone.c"
    "$@" -O0 -Wshadow -Wconversion -Wundef -Wcast-qual -DNDEBUG -fsyntax-only "$OUT/alone.c"
    "$@" -O2 "$(consumer_of "$library")" -L"$LIBDIR" -l"$library" -Wl,-rpath,"$LIBDIR" \
        -o "$OUT/program"
    run "$OUT/program"
}

# shellcheck disable=SC2086 # compiler is a list of words.
for compiler in 'gcc -std=c11' 'clang -std=c11' 'g++ -xc++ -std=c++11' 'clang++ -xc++ -std=c++11'
do
    for library in $libraries; do
        check "$library is clean under $compiler" is_clean "$library" $compiler
    done
    for library in $core_libraries; do
        check "$library has the manifest's layout under $compiler" \
            probe "tests/abi/$library.manifest" $compiler -Iinclude "$(mode_of "$library")"
    done
done

if [ -d src/sched ]; then
    check_fails "xco_sched.h asks for XCO_MT" "needs XCO_MT" \
        compile -Iinclude -fsyntax-only tests/abi/consumer_sched.c
fi
