#!/bin/sh
# What the Windows libraries export and import, and how a program's build finds them.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/ports/windows.sh
. tests/ports/windows.sh
# shellcheck source=tests/abi/lib.sh
. tests/abi/lib.sh
need cmake pkg-config

# symbols OPTION FILE: the names that nm lists with that option, less the switch's.
symbols() {
    $mingw-nm --extern-only --just-symbols "$1" "$2" | grep -v '^xco__platform_' | sort
}

# A function takes the place of the thread-local.
exports_as_on_linux() {
    defined_names "$BUILD/lib/lib$1.so" | sed 's/^xco__thread_current$/&_address/' |
        sort >"$OUT/linux"
    symbols --defined-only "$LIBDIR/lib$1.a" | diff "$OUT/linux" -
    $mingw-objdump -p "$LIBDIR/lib$1-1.dll" | sed -n '/Name Pointer] Table/,/^$/s/.*[0-9]\] //p' |
        sort | diff "$OUT/linux" -
}

# These stop the program, after misuse or after an exception that nothing caught.
imports_only_ways_to_stop() {
    printf '%s\n' _write abort __imp_UnhandledExceptionFilter __imp_TerminateProcess |
        sort >"$OUT/allowed"
    symbols --undefined-only "$LIBDIR/lib$1.a" | grep -vx _tls_index | diff "$OUT/allowed" -
    [ "$(loads "$LIBDIR/lib$1-1.dll" | xargs)" = "kernel32.dll msvcrt.dll" ]
}

# is_clean LIBRARY FILE COMPILER FLAG...
is_clean() {
    library=$1
    file=$2
    shift 2
    "$@" -O2 -Wall -Wextra -Wpedantic -Werror -Iplatform/x86_64 "$(mode_of "$library")" \
        tests/abi/consumer.c -xnone "$LIBDIR/$file" -o "$OUT/program.exe"
    run "$OUT/program.exe"
}

echo '#include <xco.h>
int main(void) { return xco_self() != NULL; }' >"$OUT/common.c"
# This is what an object holds that was compiled without our xco_platform.h.
echo 'extern _Thread_local void *xco__thread_current;
int main(void) { return xco__thread_current != 0; }' >"$OUT/own.c"

# shellcheck disable=SC2086 # Each compiler is a list of words.
for library in $core_libraries; do
    check "$library exports what it does on Linux" exports_as_on_linux "$library"
    check "$library imports only ways to stop" imports_only_ways_to_stop "$library"
    for headers in include "$original"; do
        check "$library has the manifest's layout with $(basename "$headers")/xco.h" \
            probe "tests/abi/$library.manifest" $CC -std=c11 -I"$headers" "$(mode_of "$library")"
    done
    for file in "lib$library.a" "lib$library.dll.a"; do
        for compiler in "$CC -std=c11" "$clang -std=c11" "$mingw-g++ -xc++ -std=c++11"; do
            check "$file is clean under ${compiler%% *}" \
                is_clean "$library" "$file" $compiler -Iinclude
        done
        other=$(echo "$core_libraries" | xargs -n 1 | grep -vx "$library")
        check_fails "$file refuses the wrong XCO_MT" needs_library_built_with \
            link_with "$other" "$LIBDIR/$file" "$OUT/common.c" -fdata-sections -Wl,--gc-sections
    done
done

# shellcheck disable=SC2086 # Each compiler is a list of words.
for file in libxco-mt.a libxco-mt.dll.a; do
    for compiler in "$CC" "$clang"; do
        check_fails "$file, ${compiler%% *}: a thread-local declared by hand does not link" \
            xco__thread_current $compiler "$OUT/own.c" "$LIBDIR/$file" -o "$OUT/program.exe"
    done
done

# With g++, the thread-locals that gcc emulates would bring in a DLL of the compiler's.
needs_no_other_dll() {
    is_clean xco-mt libxco-mt.a $mingw-g++ -xc++ -Iinclude
    [ "$(loads "$OUT/program.exe" | xargs)" = "kernel32.dll msvcrt.dll" ]
}
check "our header reaches the thread-local without the compiler's help" needs_no_other_dll

loads_late() {
    compile "$here/load.c" c_tests/test.c -o "$OUT/load.exe"
    run "$OUT/load.exe"
}
check "the thread-locals work after LoadLibrary" loads_late

check_fails "the scheduler is refused by name" "xco-sched needs Linux or macOS" \
    plain make BUILD="$OUT/refused" CROSS_COMPILE=$mingw- LIBRARIES=xco-sched
# Its dependencies may fail first, since this toolchain has no std for the target.
check_fails "cargo refuses the scheduler" "on Windows only xco and xco-mt" \
    plain cargo check --keep-going --target x86_64-pc-windows-gnu --features sched
for features in '' XCO_MT; do
    check "clippy passes for Windows ($features)" plain cargo clippy --quiet --locked \
        --target x86_64-pc-windows-gnu --features "$features" -- -D warnings
done

prefix=$OUT/prefix
export WINEPATH="$prefix/bin;$compiler_dlls"

# With no cargo, as under sudo, and none of the settings that the build had.
make_in_prefix() {
    plain make "$@" BUILD="$OUT/build" PREFIX="$prefix" CARGO=false
}

# runs PROGRAM static|shared LIBRARY
runs() {
    run "$1"
    found=static
    ! loads "$1" | grep -x "lib$3-1.dll" || found=shared
    [ "$found" = "$2" ]
}

# with_pkg_config LIBRARY static|shared
# shellcheck disable=SC2046,SC2086 # The options and pkg-config's output are lists of words.
with_pkg_config() {
    option=
    [ "$2" = shared ] || option=--static
    $CC $option tests/abi/consumer.c -o "$OUT/program.exe" $(PKG_CONFIG_PATH='' \
        PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig pkg-config $option --cflags --libs "$1")
    runs "$OUT/program.exe" "$2" "$1"
}

# with_cmake static|shared OPTION...
with_cmake() {
    linkage=$1
    shift
    [ "$linkage" = static ] || set -- "$@" -DBUILD_SHARED_LIBS=ON
    cmake_consumer "$OUT/cmake" -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_C_COMPILER="$CC" \
        '-DCOMPONENTS=xco;mt' "$@"
    # The project copies the DLLs that CMake names, and no other is in reach.
    WINEPATH=$compiler_dlls
    for library in $core_libraries; do
        runs "$OUT/cmake/use-$library.exe" "$linkage" "$library"
    done
}

serves_from_elsewhere() {
    cp -R "$prefix" "$OUT/a moved prefix"
    make_in_prefix uninstall
    with_cmake shared -DWAY=package -DCMAKE_PREFIX_PATH="$OUT/a moved prefix"
}

leaves_nothing() {
    [ -d "$prefix" ]
    find "$prefix" ! -type d | diff /dev/null -
}

rm -rf "$prefix" "$OUT/a moved prefix"
check "make install needs no cargo after make" make_in_prefix install
for linkage in static shared; do
    for library in $core_libraries; do
        check "pkg-config, $library, $linkage" with_pkg_config "$library" "$linkage"
    done
    check "find_package, $linkage" with_cmake "$linkage" -DWAY=package -DCMAKE_PREFIX_PATH="$prefix"
done
check "add_subdirectory" with_cmake shared -DWAY=subdirectory -DFROM="$ROOT"
check "CMake finds a prefix that was moved" serves_from_elsewhere
check "make uninstall removes everything" leaves_nothing
