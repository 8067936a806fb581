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
    compile -pthread -o "$program" "$@" -L"$LIBDIR" -Wl,-rpath,"$LIBDIR" -l"$library" -lm
)

# core_run VARIANT LIBRARY static|shared [FILTER...]
core_run() (
    variant=$1
    library=$2
    linkage=$3
    shift 3
    "link_$linkage" "$OUT/$variant/$linkage" "$library" "$OUT/$variant"/*.o
    run_cases "$variant, $linkage" "$OUT/$variant/$linkage" "$@"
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
