# shellcheck shell=sh
# Builds and runs the program in c_tests/core. Source it after lib.sh.

# core_compile VARIANT FLAG...: compiles the objects once, into $OUT/VARIANT.
core_compile() (
    rm -rf "${OUT:?}/$1"
    mkdir "$OUT/$1"
    cd "$OUT/$1" || exit
    shift
    compile -pthread "$@" -c "$ROOT"/c_tests/core/*.c "$ROOT/c_tests/test.c"
)

# link_static PROGRAM LIBRARY ARGUMENT... and link_shared, where LIBRARY is xco or xco-mt.
link_static() (
    program=$1
    library=$2
    shift 2
    compile -pthread -o "$program" "$@" "$LIBDIR/lib$library.a" -lm
)

link_shared() (
    program=$1
    library=$2
    shift 2
    # Windows finds a DLL on the PATH instead.
    [ -n "$EXE" ] || set -- "$@" -Wl,-rpath,"$LIBDIR"
    compile -pthread -o "$program" "$@" -L"$LIBDIR" -l"$library" -lm
)

# core_run VARIANT LIBRARY static|shared [FILTER...]
core_run() (
    variant=$1
    library=$2
    linkage=$3
    shift 3
    "link_$linkage" "$OUT/$variant/$linkage$EXE" "$library" "$OUT/$variant"/*.o
    run_cases "$variant, $linkage" "$OUT/$variant/$linkage$EXE" "$@"
)

# core_run_mixed LIBRARY ORIGINAL_DIRECTORY FLAG...: runs objects of both headers in one program.
# It needs the variant named LIBRARY to be compiled.
core_run_mixed() (
    library=$1
    original=$2
    shift 2
    mixed=$OUT/$library/mixed
    mkdir "$mixed"
    compile -I"$original" -DTEST_ORIGINAL_HEADER "$@" -c c_tests/core/mixed/side.c \
        -o "$mixed/original.o"
    compile -Iinclude "$@" -c c_tests/core/mixed/side.c -o "$mixed/ours.o"
    compile -Iinclude "$@" -c c_tests/core/mixed/mixed.c -o "$mixed/mixed.o"
    for linkage in static shared; do
        "link_$linkage" "$mixed/$linkage$EXE" "$library" "$mixed"/*.o \
            "$OUT/$library/support.o" "$OUT/$library/test.o"
        run_cases "$library, both headers, $linkage" "$mixed/$linkage$EXE"
    done
)

# in_parallel FUNCTION: calls it as `FUNCTION xco` and as `FUNCTION xco-mt -DXCO_MT`.
in_parallel() {
    "$1" xco >"$OUT/xco.log" 2>&1 &
    plain_job=$!
    "$1" xco-mt -DXCO_MT >"$OUT/xco-mt.log" 2>&1 &
    wait $! || fail "$1: xco-mt did not run to its end"
    wait "$plain_job" || fail "$1: xco did not run to its end"
    cat "$OUT/xco.log" "$OUT/xco-mt.log"
}
