#!/bin/sh
# What each library exports and imports.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/abi/lib.sh
. tests/abi/lib.sh
need readelf

exports_equal_header() {
    declared_names "$1" >"$OUT/declared"
    grep -qx xco_step "$OUT/declared"
    defined_names "$2" | diff "$OUT/declared" -
}

# exports_manifest LIBRARY FILE: with the right kind of symbol for each name.
exports_manifest() {
    manifest=tests/abi/xco-mt.manifest
    [ "$1" != xco ] || manifest=tests/abi/xco.manifest
    awk '$1 == "function" { print $2, "FUNC" }
         $1 == "object" { print $2, "OBJECT" }
         $1 == "thread-local" { print $2, "TLS" }' "$manifest" | sort >"$OUT/wanted"
    global_symbols "$2" | awk '$4 != "UND" { print $1, $2 }' | sort >"$OUT/found"
    comm -12 "$OUT/wanted" "$OUT/found" | diff "$OUT/wanted" -
}

# Weak references come from the C compiler's start-up files, and the GOT from the linker. AArch64's
# atomics ask getauxval, once, which instructions the processor has.
imports_only_write_and_abort() {
    printf '%s\n' abort write >"$OUT/allowed"
    global_symbols "$1" |
        awk '$4 == "UND" && $3 != "WEAK" && $1 != "_GLOBAL_OFFSET_TABLE_" { print $1 }' |
        if [ "$PLATFORM" = aarch64 ]; then grep -vx getauxval; else cat; fi |
        sort -u | diff "$OUT/allowed" -
}

loads_only_libc() {
    readelf -d "$1" | grep NEEDED >"$OUT/needed"
    ! grep -Ev '\[(libc\.|ld-)' "$OUT/needed"
}

has_no_thread_local() {
    readelf -lW "$1" >"$OUT/segments"
    ! grep -w TLS "$OUT/segments"
}

stack_is_not_executable() {
    readelf -lW "$1" | grep 'GNU_STACK.* RW '
}

archive_keeps_stack_unexecutable() {
    link_with "$1" "$LIBDIR/lib$1.a" "$(consumer_of "$1")"
    stack_is_not_executable "$OUT/program"
}

# The header has bodies for some functions. They must not become a second definition.
addresses_are_the_librarys() {
    declared_names "$1" | grep -v '^xco__' >"$OUT/public"
    {
        echo "#include <$(header_of "$1")>"
        echo 'void (*const addresses[])(void) = {'
        sed 's/.*/(void (*)(void))&,/' "$OUT/public"
        echo '};'
    } >"$OUT/addresses.c"
    compile -Iinclude "$(mode_of "$1")" -fno-lto -c "$OUT/addresses.c" -o "$OUT/addresses.o"
    global_symbols "$OUT/addresses.o" | awk '$4 == "UND" && $1 ~ /^xco_[^_]/ { print $1 }' |
        sort | diff "$OUT/public" -
}

for library in $libraries; do
    for file in "lib$library.a" "lib$library.so"; do
        check "$file exports the header's names and no other" \
            exports_equal_header "$library" "$LIBDIR/$file"
        check "$file exports the manifest's symbols" exports_manifest "$library" "$LIBDIR/$file"
    done
    check "lib$library.a leaves the stack unexecutable" archive_keeps_stack_unexecutable "$library"
    check "lib$library.so leaves the stack unexecutable" \
        stack_is_not_executable "$LIBDIR/lib$library.so"
    check "$library: a function's address is the library's" addresses_are_the_librarys "$library"
done

for library in $core_libraries; do
    for file in "lib$library.a" "lib$library.so"; do
        check "$file imports only write and abort" imports_only_write_and_abort "$LIBDIR/$file"
    done
    check "lib$library.so loads only libc" loads_only_libc "$LIBDIR/lib$library.so"
done
check "libxco.so has no thread-local" has_no_thread_local "$LIBDIR/libxco.so"

check_fails "an export that is not declared is found" "> xco_thread_post" \
    exports_equal_header xco "$LIBDIR/libxco-mt.so"
check_fails "a declaration that is not exported is found" "< xco_thread_post" \
    exports_equal_header xco-mt "$LIBDIR/libxco.a"
