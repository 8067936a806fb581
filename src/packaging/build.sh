#!/bin/sh
# Builds one library, static and shared, into $BUILD/lib.
#
# Cargo's archive holds all of Rust's runtime, with hundreds of global symbols. It is linked down
# to one object that keeps what the xco_ names need, and in which only they are visible.
set -eu

name=$1
case $name in
xco) features='' libs='' ;;
xco-mt) features=XCO_MT libs='' ;;
xco-sched) features=sched libs=$SCHED_LIBS ;;
*) echo "$0: unknown library $name" >&2 && exit 1 ;;
esac

work=$BUILD/obj/$name
lib=$BUILD/lib
mkdir -p "$work" "$lib"

${CARGO:-cargo} rustc --locked --release --lib --crate-type staticlib --features "$features" \
    --target-dir "$BUILD/cargo"
archive=$BUILD/cargo/release/libxco.a

readelf -sW "$archive" |
    awk '$5 == "GLOBAL" && $6 == "DEFAULT" && $7 != "UND" && $8 ~ /^xco_/ { print $8 }' |
    sort -u >"$work/exports"
sed 's/^/--undefined=/' "$work/exports" >"$work/roots"

$CC -r -nostdlib -Wl,--gc-sections,--force-group-allocation,@"$work/roots" "$archive" \
    -o "$work/xco.o"
objcopy --keep-global-symbols="$work/exports" --remove-section=.llvmbc --remove-section=.llvmcmd \
    "$work/xco.o"

shared=lib$name.so
# shellcheck disable=SC2086 # these are lists of words
$CC -shared ${LDFLAGS:-} -Wl,-soname,"$shared.${VERSION%%.*}",-z,defs,-z,now,--as-needed \
    "$work/xco.o" $libs -o "$lib/$shared.$VERSION"
ln -sf "$shared.$VERSION" "$lib/$shared.${VERSION%%.*}"
ln -sf "$shared.${VERSION%%.*}" "$lib/$shared"

rm -f "$lib/lib$name.a"
ar rcs "$lib/lib$name.a" "$work/xco.o"
