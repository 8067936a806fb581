# shellcheck shell=sh
# What the suites that guard the ABI share. Source it after tests/lib.sh.
# shellcheck disable=SC2034 # The suites use these variables.

core_libraries='xco xco-mt'
libraries=$core_libraries
if [ -d src/sched ]; then
    libraries="$libraries xco-sched"
fi

# mode_of LIBRARY: the compiler flag that selects its struct layouts.
mode_of() {
    if [ "$1" = xco ]; then echo -UXCO_MT; else echo -DXCO_MT; fi
}

header_of() {
    if [ "$1" = xco-sched ]; then echo xco_sched.h; else echo xco.h; fi
}

features_of() {
    case $1 in
    xco-mt) echo XCO_MT ;;
    xco-sched) echo sched ;;
    esac
}

# consumer_of LIBRARY: a program that uses it, and succeeds if it works.
consumer_of() {
    case $1 in
    xco-sched) echo tests/abi/consumer_sched.c ;;
    *) echo tests/abi/consumer.c ;;
    esac
}

# link_with LIBRARY FILE ARGUMENT...: builds $OUT/program with our header and FILE, which is a
# build of LIBRARY.
link_with() {
    link_library=$1
    link_file=$2
    shift 2
    set -- -Iinclude "$(mode_of "$link_library")" -o "$OUT/program" "$@" "$link_file"
    if [ "$link_library" = xco-sched ]; then
        # shellcheck disable=SC2086 # SCHED_LIBS is a list of words.
        set -- "$@" $SCHED_LIBS
    fi
    compile "$@"
}

# declared_names LIBRARY: the functions and objects in its headers, sorted.
declared_names() {
    echo "#include <$(header_of "$1")>" >"$OUT/names.c"
    compile -Iinclude "$(mode_of "$1")" -E -P "$OUT/names.c" >"$OUT/names.i"
    {
        grep -o 'xco_[A-Za-z0-9_]*(' "$OUT/names.i" | tr -d '('
        sed -n 's/^extern .*[ *]\(xco_[A-Za-z0-9_]*\);$/\1/p' "$OUT/names.i"
    } | sort -u
}

# global_symbols FILE: "NAME TYPE BINDING SECTION" for each that a linker sees in an ELF file,
# less the hidden names of the inlined switch.
global_symbols() {
    case $1 in
    *.so) symbol_table=--dyn-syms ;;
    *) symbol_table=--syms ;;
    esac
    readelf -W "$symbol_table" "$1" | sed 's/\[[^]]*\]//' |
        awk '$6 == "HIDDEN" && $8 ~ /^xco__inlined_/ { next }
             $5 == "GLOBAL" || $5 == "WEAK" { sub(/@.*/, "", $8); print $8, $4, $5, $7 }'
}

defined_names() {
    global_symbols "$1" | awk '$4 != "UND" { print $1 }' | sort -u
}

# probe MANIFEST CC FLAG...: fails unless that compiler measures what MANIFEST says.
probe() {
    probe_manifest=$1
    shift
    tests/abi/probe.sh "$@" -I"platform/$PLATFORM" <"$probe_manifest" >"$OUT/measured"
    diff "$probe_manifest" "$OUT/measured"
}

# mutate SCRIPT: leaves our xco.h, changed by that sed script, in $OUT/mutant.
mutate() {
    mkdir -p "$OUT/mutant"
    sed "$1" include/xco.h >"$OUT/mutant/xco.h"
}

# Two faults that every check of the header must find. The first moves no other field.
swap_two_fields='s/ \*op_head;/ *op_tail;/; t
s/ \*op_tail;/ *op_head;/'
change_a_signature='s/^\(void xco_rt_run(.*\)uint64_t/\1uint32_t/'

# build_tool DIRECTORY: builds that crate into $BUILD/tools/debug.
build_tool() {
    "${CARGO:-cargo}" build --quiet --locked --manifest-path "$1/Cargo.toml" \
        --target-dir "$BUILD/tools"
}
