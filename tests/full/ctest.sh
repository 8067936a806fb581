#!/bin/sh
# ctest2 holds our header, as bindgen translates it, against the original.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/abi/lib.sh
. tests/abi/lib.sh
need_original
need clang

build_tool tests/abi/ctest
target=$(rustc -vV | sed -n 's/^host: //p')

# ctest LIBRARY HEADER
ctest() {
    mode=$(mode_of "$1")
    "$BUILD/tools/debug/xco-ctest" "$2" "$OUT" "$target" -I"platform/$PLATFORM" "$mode"
    compile -O0 -fPIC -Wno-type-limits -I"$(dirname "$XCO_ORIGINAL")" "$mode" \
        -c "$OUT/all.c" -o "$OUT/all.o"
    rustc --cap-lints allow "$OUT/main.rs" -C link-arg="$OUT/all.o" \
        -C link-arg="$LIBDIR/lib$1.a" -l c -o "$OUT/ctest"
    "$OUT/ctest"
}

# ctest2 passes over what it does not understand, so hold its last test against the manifest.
covers_manifest() {
    awk '
        $1 == "struct" { rust[$2] = NF > 4 ? $NF : $2 }
        $1 ~ /^(struct|enum|typedef)$/ { print "__test_size_" $2; print "__test_align_" $2 }
        $1 == "field" {
            split($2, part, ".")
            field = rust[part[1]] "_" part[2]
            print "__test_offset_" field
            if ($0 !~ /_Atomic/) print "__test_field_type_" field
        }
        $1 == "enumerator" { print "__test_const_" $2 }
        $1 == "function" { print "__test_fn_" $2 }
        $1 == "object" { print "__test_static_" $2 }
    ' "tests/abi/$1.manifest" | sort >"$OUT/wanted"
    grep -o '__test_[A-Za-z0-9_]*' "$OUT/all.c" | sed 's/_$//' | sort -u |
        comm -12 "$OUT/wanted" - | diff "$OUT/wanted" -
}

for library in $core_libraries; do
    check "$library: layouts, enumerators and signatures are the original's" \
        ctest "$library" include/xco.h
    check "$library: ctest2 left out nothing" covers_manifest "$library"
done

mutate "$swap_two_fields"
check_fails "swapped fields turn it red" "bad field offset op_head of xco_runtime" \
    ctest xco "$OUT/mutant/xco.h"
mutate "$change_a_signature"
check_fails "a changed signature turns it red" "return xco_rt_run;" ctest xco "$OUT/mutant/xco.h"
