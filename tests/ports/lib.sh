# shellcheck shell=sh
# What the suites for other targets and for packaging share. Source it after tests/lib.sh.

# .ci/packages/cross.sh fills it.
toolchains=${XCO_TOOLCHAINS:-$HOME/.cache/xco}

# Each build here states all its settings, whatever those of the calling make are.
unset MAKEFLAGS MAKELEVEL CROSS_COMPILE LDFLAGS RUSTFLAGS RUST_TARGET LIBRARIES CARGO
unset PREFIX INCLUDEDIR DESTDIR

# plain COMMAND...: runs it as from a user's shell, without the variables of tests/lib.sh.
plain() {
    env -u CC -u CFLAGS -u PLATFORM -u LIBDIR -u BUILD "$@"
}

# use_rust cross|oldest
use_rust() {
    need "$toolchains/$1/bin/cargo"
    PATH=$toolchains/$1/bin:$PATH
    export CARGO_TARGET_DIR="$BUILD/tools/$1"
}

# use_rust_source CRATES: for a target whose standard library conda-forge does not have.
use_rust_source() {
    use_rust cross
    export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD="$1"
}

# build SETTING...: runs make into $OUT/build, where $LIBDIR then leads. A failure ends the suite.
build() {
    LIBDIR=$OUT/build/lib
    prepare "make $*" plain make BUILD="$OUT/build" "$@"
    # shellcheck disable=SC2154 # prepare sets it.
    [ "$captured_status" -eq 0 ] || exit 1
}

# run_suites NAME...: runs those quick suites on what `build` made.
run_suites() {
    for suite; do
        env BUILD="$OUT/build" LIBDIR="$LIBDIR" CC="$CC" CFLAGS="$CFLAGS" PLATFORM="$PLATFORM" \
            RUNNER="$RUNNER" "tests/quick/$suite.sh" || fail "the suite $suite"
    done
}

# link_switch SCRIPT ARGUMENT...: builds $OUT/mutant with switch.S, or $SWITCH, as that sed script
# leaves it. Cargo's archive still has the switch as a member of its own, which the linker then
# passes over.
link_switch() {
    sed "$1" "platform/$PLATFORM/${SWITCH:-switch.S}" >"$OUT/switch.S"
    shift
    compile "$@" "$OUT/switch.S" "$LIBDIR/../obj/xco/cargo.a" -Wl,--gc-sections \
        -o "$OUT/mutant$EXE"
}

# omission REGISTER: a sed script after which the switch no longer restores it.
omission() {
    case $PLATFORM-$1 in
    x86_64-*) echo "s/restore %$1\$/restore %r8/" ;;
    aarch64-x*) echo "/^ *restore /s/ $1,/ x10,/" ;;
    aarch64-d*) echo "/^ *restore /s/ $1,/ d0,/" ;;
    riscv64-*) printf 's/.*ld \\(.register\\).*/.ifnc \\1,%s; &; .endif/\n' "$1" ;;
    arm-r*) echo "s/^ *pop {r0, r4-r11, lr}/mov ip, $1; &; mov $1, ip/" ;;
    arm-d*)
        low=s$((${1#d} * 2)) high=s$((${1#d} * 2 + 1))
        echo "s/vpop .*/vmov s0, $low; vmov s1, $high; &; vmov $low, s0; vmov $high, s1/"
        ;;
    esac
}

run_without() {
    omitted=$(omission "$1")
    shift
    link_switch "$omitted" "$@"
    run "$OUT/mutant"
}

# check_omissions ARGUMENT...: the register test names each register that is left out. The arguments
# link a harness.
check_omissions() {
    compile -Iinclude -c c_tests/ports/registers.c -o "$OUT/registers.o"
    compile -c "c_tests/ports/$PLATFORM.S" -o "$OUT/registers-asm.o"
    set -- "$OUT/registers.o" "$OUT/registers-asm.o" "$@"
    link_switch '' "$@"
    run_cases "the switch, reassembled" "$OUT/mutant"
    registers=$(compile -E "c_tests/ports/$PLATFORM.S" | sed -n 's/^ *\.irp register,//p' |
        sed 's/,/ /g; q')
    [ -n "$registers" ] || fail "the register test names no register"
    for register in $registers; do
        # On Arm, Rust makes no tail call to the switch, so its frame may fault before the check.
        symptom="lost $register"
        [ "$PLATFORM" != arm ] || symptom='not ok - callee_saved'
        check_fails "a switch without $register is found" "$symptom" \
            run_without "$register" "$@"
    done
}

# Static, because not every linker writes unwind rules for the PLT.
unwind_with_library() {
    compile -static -Iinclude c_tests/ports/unwind.c "$OUT/test.o" "$LIBDIR/libxco.a" \
        -o "$OUT/unwind"
    run "$OUT/unwind"
}

unwind_with() {
    link_switch "$1" -static -Iinclude c_tests/ports/unwind.c "$OUT/test.o"
    run "$OUT/mutant"
}

# The linker finds fault with debug information and unwind tables without failing.
links_quietly() {
    compile "$@" -Iinclude -DXCO_MT tests/abi/consumer.c "$LIBDIR/libxco-mt.a" \
        -o "$OUT/consumer" 2>&1 | diff /dev/null -
    run "$OUT/consumer"
}

# check_switch: the registers and the unwind rules of a port that runs on Linux.
check_switch() {
    [ -z "$CASE" ] || return 0
    compile -c c_tests/test.c -o "$OUT/test.o"
    check "a program links without a warning" links_quietly
    check_omissions "$OUT/test.o"
    # QEMU delivers signals between blocks of instructions, unless a block is one instruction.
    export QEMU_SINGLESTEP=1 QEMU_ONE_INSN_PER_TB=1
    check "a backtrace is right wherever a signal lands" unwind_with_library
    check_fails "an unwind rule that is wrong at one instruction is found" "not ok - backtrace" \
        unwind_with '/cfi_def_cfa_offset 0/d; /cfi_register %rip/s/.*/.cfi_undefined %rip/'
    unset QEMU_SINGLESTEP QEMU_ONE_INSN_PER_TB
}

# cmake_consumer DIRECTORY OPTION...: builds tests/ports/consumer there.
cmake_consumer() {
    directory=$1
    shift
    rm -rf "$directory"
    plain cmake -S tests/ports/consumer -B "$directory" "$@"
    plain cmake --build "$directory"
}

# consumer_runs DIRECTORY static|shared LIBRARY...: each program there runs, and is linked so.
consumer_runs() {
    directory=$1
    linkage=$2
    shift 2
    for library; do
        "$directory/use-$library"
        found=static
        if readelf -d "$directory/use-$library" | grep -F "[lib$library.so.1]"; then
            found=shared
        fi
        [ "$found" = "$linkage" ]
    done
}
