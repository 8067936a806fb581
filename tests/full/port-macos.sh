#!/bin/sh
# Builds and installs for macOS with Apple's linker and no SDK. Nothing is run.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/ports/lib.sh
. tests/ports/lib.sh
# shellcheck source=tests/abi/lib.sh
. tests/abi/lib.sh
linker=$toolchains/apple/bin/x86_64-apple-darwin13.4.0-ld
need clang llvm-ar llvm-nm llvm-objdump "$linker"
use_rust cross

sdk=$OUT/MacOSX.sdk
rm -rf "$sdk"
cp -R tests/ports/sdk "$sdk"
for name in pthread dl m; do
    ln -s libSystem.tbd "$sdk/usr/lib/lib$name.tbd"
done
INSTALL_NAME_TOOL=$(clang -print-prog-name=llvm-install-name-tool)
export SDKROOT="$sdk" AR=llvm-ar INSTALL_NAME_TOOL PATH="$PATH:$toolchains/apple/bin"

# exports_as_on_linux LIBRARY FILE. A helper from Rust's runtime brings bitcode, which is not read.
exports_as_on_linux() {
    llvm-nm -gj --defined-only "$BUILD/lib/lib$1.a" | grep '^xco_' |
        grep -v '^xco__inlined_' | sort >"$OUT/linux"
    llvm-nm --no-llvm-bc -gj --defined-only "$2" | sed -n 's/^_//p' | sort | diff "$OUT/linux" -
}

exports_a_thread_local() {
    llvm-objdump --macho --exports-trie "$1" | grep '_xco__thread_current \[per-thread\]'
}

# The linker rejects a thread-local reference to anything else.
links_thread_local() {
    printf '#include <xco.h>\nint main(void) { return xco__thread_current || xco_self(); }\n' |
        compile -Iinclude -DXCO_MT -xc - -xnone "$1" -Wl,-fatal_warnings -o "$OUT/program"
}

installs_under_its_name() {
    rm -rf "$OUT/stage"
    plain make install BUILD="$OUT/build" DESTDIR="$OUT/stage"
    llvm-objdump --macho --dylib-id "$OUT/stage/usr/local/lib/libxco.dylib" |
        grep -x /usr/local/lib/libxco.1.dylib
}

polls_with_kqueue() {
    llvm-nm --no-llvm-bc -uj "$LIBDIR/libxco-sched.a" | grep -x _kevent
}

suite_out=$OUT
for PLATFORM in aarch64 x86_64; do
    OUT=$suite_out/$PLATFORM
    CC="clang --target=$PLATFORM-apple-macos11 -isysroot $sdk"
    CC="$CC --ld-path=$linker -mlinker-version=956 -Qunused-arguments"
    # The scheduler imports much that the stand-in for the SDK does not list.
    build CC="$CC" LDFLAGS=-Wl,-undefined,dynamic_lookup
    for library in $libraries; do
        for file in "lib$library.a" "lib$library.dylib"; do
            check "$PLATFORM: $file exports what it does on Linux" \
                exports_as_on_linux "$library" "$LIBDIR/$file"
        done
    done
    check "$PLATFORM: the thread-local is exported as one" \
        exports_a_thread_local "$LIBDIR/libxco-mt.dylib"
    for file in libxco-mt.a libxco-mt.dylib; do
        check "$PLATFORM: C links the thread-local of $file" links_thread_local "$LIBDIR/$file"
    done
    check "$PLATFORM: the scheduler polls with kqueue" polls_with_kqueue
    check "$PLATFORM: the register test assembles" \
        compile -c "c_tests/ports/$PLATFORM.S" -o "$OUT/registers.o"
    check "$PLATFORM: an installed library is named by its path" installs_under_its_name
done
