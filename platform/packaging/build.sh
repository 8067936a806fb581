#!/bin/sh
# Builds one library, static and shared, into $BUILD/lib.
#
# Cargo's archive holds all of Rust's runtime, with hundreds of global symbols. It is linked down
# to one object that keeps what the exports need, and in which only they are visible.
# shellcheck disable=SC2086 # CC, the flags and libs are lists of words.
set -eu
# shellcheck source=platform/packaging/library.sh
. "$(dirname "$0")/library.sh"

name=$1
describe "$name"
work=$BUILD/obj/$name
lib=$BUILD/lib
archive=$work/cargo.a
object=$work/xco.o

has_scheduler() {
    [ "$name" != xco ] && [ "$name" != xco-mt ]
}

# Rust's name for what the C compiler builds for.
rust_target() {
    processor=$(echo "${MACHINE%%-*}" | sed 's/^arm64$/aarch64/; s/^riscv64$/riscv64gc/')
    case $system-$MACHINE in
    linux-*-musl*) echo "$processor-unknown-linux-musl" ;;
    linux-*) echo "$processor-unknown-linux-gnu" ;;
    macos-*) echo "$processor-apple-darwin" ;;
    windows-*) echo "$processor-pc-windows-gnu" ;;
    none-*) die "set RUST_TARGET to match your processor, for example thumbv7em-none-eabihf" ;;
    esac
}

compile() {
    command -v "$CARGO" >/dev/null ||
        die "building lib$name needs Rust, and '$CARGO' is not found; run make before sudo"
    target=${RUST_TARGET:-$(rust_target)}
    directory=${CARGO_TARGET_DIR:-$BUILD/cargo}
    set -- --locked --release --lib --crate-type staticlib --features "$features" \
        --target-dir "$directory"
    # A distribution may put its own name in the host's triple.
    host=$("$CARGO" -vV | sed -n 's/-[a-z]*-linux-/-unknown-linux-/; s/^host: //p')
    # With --target, RUSTFLAGS do not reach the build script, which a sanitizer's flags must not.
    if [ -n "${RUST_TARGET:-}" ] || [ "$target" != "$host" ]; then
        set -- "$@" --target "$target"
        directory=$directory/$target
    fi
    # Rust does not link here, so all this does is make calls direct, not through the GOT.
    set -- "$@" -- -C relro-level=partial
    # The core is held to 16 KiB, and the scheduler is built for speed alone. On RISC-V a build for
    # size would import memcpy and memset.
    has_scheduler || [ "$PLATFORM" = riscv64 ] || set -- "$@" -C opt-level=s
    "$CARGO" rustc "$@"
    cp "$directory/release/libxco.a" "$archive"
}

# binutil NAME: the one that belongs to the C compiler.
binutil() {
    $CC $CFLAGS -print-prog-name="$1"
}

# The exports are the xco_ names, and each libc name that src/hook/define.rs gave a section.
reduce_elf() {
    ${READELF:-$(binutil readelf)} -sSW "$archive" |
        awk '$5 == "GLOBAL" && $6 == "DEFAULT" && $7 != "UND" && $8 ~ /^xco_/ { print $8 }
             sub(/.*\] \.text\.hook\./, "") { print $1 }' |
        sort -u >"$work/exports"
    [ -s "$work/exports" ] || die "found no xco_ symbol in $archive"
    sed 's/^/--undefined=/' "$work/exports" >"$work/roots"
    flags=--force-group-allocation
    # GNU ld for RISC-V corrupts .eh_frame when it collects sections in a partial link.
    [ "$PLATFORM" = riscv64 ] || flags=$flags,--gc-sections
    $CC -r -nostdlib -Wl,"$flags",@"$work/roots" "$archive" -o "$object"

    set -- --remove-section=.llvmbc --remove-section=.llvmcmd
    # On bare metal no other object has this note, and the linker warns about a mixture.
    [ "$system" != none ] || set -- "$@" --remove-section=.note.GNU-stack
    # A static ThreadSanitizer defines these hooks' names too, and does not give way.
    for guard in acquire release abort; do
        set -- "$@" --weaken-symbol=__cxa_guard_$guard
    done
    # These are hidden. The inlined switch refers to them from its own member of the archive.
    set -- "$@" -G xco__inlined_current -G xco__inlined_coro_step
    ${OBJCOPY:-$(binutil objcopy)} --keep-global-symbols="$work/exports" "$@" "$object"
}

# After link-time optimisation the crate is one member of the archive, so any name pulls in all.
# The first link makes the hidden xco_ names local, which the second would refuse to export.
reduce_macho() {
    $CC $CFLAGS -r -nostdlib -Wl,-u,_xco_step "$archive" -o "$work/whole.o"
    $CC $CFLAGS -r -nostdlib -Wl,-exported_symbol,'_xco_*' "$work/whole.o" -o "$object"
}

# extract PATTERN FILE: the member of Cargo's archive that has such a name.
extract() {
    ar=${AR:-$(binutil ar)}
    member=$($ar t "$archive" | grep -e "$1") || die "found no member like $1 in $archive"
    $ar p "$archive" "$member" >"$2"
}

# A partial link of COFF files loses the unwind data of all but the first. So the crate and the
# switch stay two objects, and the switch's functions stay visible, under internal names.
reduce_coff() {
    switch=$work/switch.o
    extract '^xco-' "$object"
    extract 'switch-windows' "$switch"
    # A DLL's list of exports must mark those that are not functions.
    ${NM:-$(binutil nm)} --extern-only --defined-only "$object" |
        awk 'BEGIN { print "EXPORTS" } $3 ~ /^xco_/ { print $3 ($2 == "T" ? "" : " DATA") }' \
            >"$work/exports.def"
    awk 'NR > 1 { print $1 }' "$work/exports.def" >"$work/exports"
    [ -s "$work/exports" ] || die "found no xco_ symbol in $archive"

    set --
    for function in prepare resume suspend; do
        set -- "$@" --redefine-sym "xco_platform_$function=xco__platform_$function"
    done
    ${OBJCOPY:-$(binutil objcopy)} "$@" "$switch"
    ${OBJCOPY:-$(binutil objcopy)} "$@" --keep-global-symbols="$work/exports" \
        --remove-section=.llvmbc --remove-section=.llvmcmd "$object"
}

link_names() {
    ln -sf "$shared" "$lib/$soname"
    ln -sf "$soname" "$lib/$linkname"
}

link_elf() {
    flags=-soname,$soname,-z,defs,-z,now,--as-needed
    # Its signal handlers and threads must outlive a dlclose.
    ! has_scheduler || flags=$flags,-z,nodelete
    # ThreadSanitizer stands in front, and looks these up by the version that glibc gives them.
    if [ "$PLATFORM" = x86_64 ] && grep -qx pthread_cond_wait "$work/exports"; then
        echo "GLIBC_2.3.2 { $(grep -Ex 'pthread_cond_(wait|timedwait|signal|broadcast)' \
            "$work/exports" | tr '\n' ';') };" >"$work/versions"
        flags=$flags,--version-script,$work/versions
    fi
    $CC $CFLAGS -shared -Wl,"$flags" ${LDFLAGS:-} "$object" $libs -o "$lib/$shared"
    link_names
}

link_macho() {
    $CC $CFLAGS -dynamiclib -install_name "@rpath/$soname" -compatibility_version "${VERSION%.*}" \
        -current_version "$VERSION" -Wl,-dead_strip,-headerpad_max_install_names ${LDFLAGS:-} \
        "$object" $libs -o "$lib/$shared"
    link_names
}

link_coff() {
    $CC $CFLAGS -shared -Wl,--out-implib,"$lib/$import_library" ${LDFLAGS:-} "$object" \
        "$switch" "$work/exports.def" -o "$lib/$shared"
}

case $system in
macos) format=macho ;;
windows) format=coff ;;
*) format=elf ;;
esac

mkdir -p "$work" "$lib" "$BUILD/include"
rm -f "$lib/lib$name.a"
compile
# For a build system that does not know which port was chosen.
cp -p "platform/$PLATFORM/xco_platform.h" "$BUILD/include"
"reduce_$format"
[ -z "$shared" ] || "link_$format"
set -- "$object"
[ "$format" != coff ] || set -- "$@" "$switch"
if [ "$format" = elf ] && [ -f "platform/$PLATFORM/inlined.S" ]; then
    $CC $CFLAGS $defines -c "platform/$PLATFORM/inlined.S" -o "$work/inlined.o"
    set -- "$@" "$work/inlined.o"
fi
# Last, because make takes it as the sign that all went well.
${AR:-$(binutil ar)} rcs "$lib/lib$name.a" "$@"
