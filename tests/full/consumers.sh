#!/bin/sh
# An installed xco serves each build system, and leaves without a trace.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/ports/lib.sh
. tests/ports/lib.sh
need cmake meson pkg-config python3 c++ readelf

libraries='xco xco-mt xco-sched xco-hook xco-sim'
components='-DCOMPONENTS=xco;mt;sched;hook;sim'
scratch=$OUT/scratch
prefix=$scratch/prefix
lib=$prefix/lib/$(cc -dumpmachine)
export PKG_CONFIG_PATH="$lib/pkgconfig"

# With no cargo, as under sudo, and none of the settings that the build had.
make_in_prefix() {
    plain make "$1" BUILD="$BUILD" PREFIX="$prefix" LIBDIR="$lib" CARGO=false
}

# with_cmake static|shared PREFIX
with_cmake() {
    shared=OFF
    [ "$1" = static ] || shared=ON
    cmake_consumer "$scratch/cmake" -DWAY=package -DWANTED=1.0 "$components" \
        -DBUILD_SHARED_LIBS=$shared -DCMAKE_PREFIX_PATH="$2"
    # shellcheck disable=SC2086 # a list of words
    consumer_runs "$scratch/cmake" "$1" $libraries
}

# with_meson static|shared OPTION...
with_meson() {
    linkage=$1
    shift
    plain meson setup "$@" "$scratch/meson-$linkage" tests/ports/consumer
    meson compile -C "$scratch/meson-$linkage"
    # shellcheck disable=SC2086 # a list of words
    consumer_runs "$scratch/meson-$linkage" "$linkage" $libraries
}

# with_make static|shared SETTING...
with_make() {
    linkage=$1
    shift
    mkdir "$scratch/make-$linkage"
    plain make -C tests/ports/consumer OUT="$scratch/make-$linkage" "$@"
    export LD_LIBRARY_PATH="$lib"
    # shellcheck disable=SC2086 # a list of words
    consumer_runs "$scratch/make-$linkage" "$linkage" $libraries
}

# shellcheck disable=SC2046 # pkg-config prints a list of words.
versions_agree() {
    cc tests/ports/consumer/version.c $(pkg-config --cflags --libs "$1") -o "$scratch/version"
    LD_LIBRARY_PATH=$lib "$scratch/version" >"$scratch/printed"
    pkg-config --modversion "$1" | diff - "$scratch/printed"
    [ -f "$lib/lib$1.so.$(cat "$scratch/printed")" ]
}

# shellcheck disable=SC2046 # pkg-config prints a list of words.
throws_beside() {
    c++ -Wall -Wextra -Werror $(pkg-config --cflags xco-sched) tests/ports/consumer/exceptions.cpp \
        "$lib/libxco-sched.a" "$@" -pthread -o "$scratch/exceptions"
    "$scratch/exceptions"
}

# shellcheck disable=SC2046 # pkg-config prints a list of words.
finds_cpp_header() {
    printf '#include <xco.hpp>\nint main() { return xco::run([] { xco::scope scope; }); }\n' |
        c++ -std=c++17 -xc++ - $(pkg-config --cflags --libs xco-sched) -o "$scratch/lambda"
    LD_LIBRARY_PATH=$lib "$scratch/lambda"
}

# shellcheck disable=SC2046 # pkg-config prints a list of words.
run_large_frame() {
    cc tests/ports/consumer/large_frame.c $(pkg-config --cflags --libs "$1") -o "$scratch/frame"
    LD_LIBRARY_PATH=$lib "$scratch/frame"
}

has_unwind_index() {
    readelf -lW "$1" | grep GNU_EH_FRAME
}

serves_from_elsewhere() {
    mv "$prefix" "$scratch/a moved prefix"
    with_cmake static "$scratch/a moved prefix"
}

leaves_only_strangers() {
    make_in_prefix install
    touch "$lib/libxco-extra.a" "$prefix/include/xco/mine.h"
    make_in_prefix uninstall
    find "$prefix" ! -type d | sort >"$scratch/left"
    printf '%s\n' "$prefix/include/xco/mine.h" "$lib/libxco-extra.a" | diff - "$scratch/left"
    [ ! -e "$lib/cmake/xco" ]
}

rm -rf "$scratch"
check "make install needs no cargo after make" make_in_prefix install
check "CMake, static" with_cmake static "$prefix"
check "CMake, shared" with_cmake shared "$prefix"
for component in sched hook sim; do
    check_fails "CMake's flags for xco::$component catch a frame that is larger than the guard" \
        "stack overflow" "$scratch/cmake/large-frame-$component"
    check_fails "so do pkg-config's for xco-$component" "stack overflow" \
        run_large_frame "xco-$component"
done
check_fails "CMake refuses another major version" 'considered but not accepted' \
    cmake_consumer "$scratch/cmake" -DWAY=package -DWANTED=2.0 -DCMAKE_PREFIX_PATH="$prefix"
check_fails "CMake names a missing component" 'xco::tls is not installed' \
    cmake_consumer "$scratch/cmake" -DWAY=package -DCOMPONENTS=tls -DCMAKE_PREFIX_PATH="$prefix"
check "Meson, static" with_meson static --prefer-static
check "Meson, shared" with_meson shared
check_fails "Meson's flags catch a frame that is larger than the guard" "stack overflow" \
    "$scratch/meson-shared/large-frame-sched"
check "make, static" with_make static STATIC=--static
check "a fully static program has the index of its unwind tables" \
    has_unwind_index "$scratch/make-static/use-xco-sched"
check "make, shared" with_make shared
for library in $libraries; do
    check "$library: macro, function, pkg-config and file have one version" \
        versions_agree "$library"
    check "$library: Python drives it through dlopen" \
        tests/ports/consumer/drive.py "$lib/lib$library.so.1"
done
check "xco.hpp is installed" finds_cpp_header
check "C++ exceptions work beside static xco-sched" throws_beside
check "C++ exceptions work in a fully static program" throws_beside -static
check "CMake finds a prefix that was moved" serves_from_elsewhere
check "make uninstall removes what was installed, and nothing else" leaves_only_strangers
check_fails "a relative PREFIX is refused" "must be absolute" \
    plain make install BUILD="$BUILD" PREFIX=here
