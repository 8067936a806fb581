#!/bin/sh
# The switch of x86-64 Windows, under Wine: its registers, its unwind data and the stack's bounds.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/ports/windows.sh
. tests/ports/windows.sh
. tests/exceptions.sh

objects=$OUT/objects
rm -rf "$objects"
mkdir "$objects"
(cd "$objects" && compile -I"$ROOT/include" -c "$here/stacks.c" "$here/unwind.c" \
    "$ROOT/c_tests/ports/registers.c" "$ROOT/c_tests/core/support.c" "$ROOT/c_tests/test.c")
compile -c "$here/registers.S" -o "$objects/registers-asm.o"

for file in libxco.a libxco.dll.a; do
    compile "$objects"/*.o "$LIBDIR/$file" -o "$OUT/cases.exe"
    run_cases "$file" "$OUT/cases.exe"
done

export CXX=$mingw-g++
programs exceptions exceptions+shared
check_exceptions libxco.a "$OUT/exceptions.exe"
check_exceptions libxco.dll.a "$program"

# lld must accept the unwind data and the handler of objects that GNU objcopy has rewritten.
$clang "$objects"/*.o "$LIBDIR/libxco.a" -o "$OUT/cases.exe"
run_cases lld "$OUT/cases.exe"

# run_mutant SCRIPT [CASE]: runs the cases on the switch as that sed script leaves it. See link_switch.
run_mutant() {
    SWITCH=switch-windows.S link_switch "$1" -Wa,--fatal-warnings "$objects"/*.o
    shift
    run "$OUT/mutant.exe" "$@"
}

check "the switch passes when it is reassembled" run_mutant ''

for register in rbx rbp rdi rsi r12 r13 r14 r15 $(seq -f xmm%g 6 15); do
    # The first step must still find its function and argument in rbx and rdi.
    check_fails "a switch without $register is found" "lost $register" run_mutant \
        "s/^ *mov.* .Loffset(%rsp), %.register/.ifnc \\\\register,$register; &; .endif/
         s/^1: /& mov INTEGERS - SHADOW_SPACE(%rsp), %rbx; mov INTEGERS + 16 - SHADOW_SPACE(%rsp), %rdi;/" \
        callee_saved
done
check_fails "a switch without the high halves of the vectors is found" "lost xmm6" \
    run_mutant 's/movaps \(.Loffset(%rsp), \)/movlps \1/' callee_saved

for field in EXCEPTION_LIST STACK_LIMIT TEB_DEALLOCATION_STACK; do
    check_fails "a switch without $field is found" "not ok - stack_bounds" \
        run_mutant "/, %gs:$field/d" stack_bounds_follow
done
check_fails "an exception needs the stack's bounds" "not ok - fault" \
    run_mutant '/, %gs:/d' fault_reaches_the_crash
check_fails "a crash reporter needs the handler" "not ok - fault" \
    run_mutant '/seh_handler /d' fault_reaches_the_crash
for rule in seh_pushframe seh_savexmm seh_savereg; do
    check_fails "unwind data without $rule is found" "not ok - unwinding" \
        run_mutant "/$rule/d" every_instruction
done

# A frame that is left open costs a mispredicted return on every switch.
jumps_to_the_switch() {
    $mingw-objdump -d "$1" | grep '<xco__platform_resume>$' | tee "$OUT/uses"
    grep -q jmp "$OUT/uses"
    $mingw-objdump -d --disassemble=xco_suspend "$1" | grep 'jmp .*<xco__platform_suspend>$'
}

for library in xco xco-mt; do
    check "$library: a step and a suspend jump to the switch" \
        jumps_to_the_switch "$LIBDIR/lib$library-1.dll"
done

. tests/tools.sh

# gdb looks through a gdbserver that runs under Wine, and listens on a free port of loopback.
gdb_shows_a_suspended_coroutine() {
    programs parked
    cd "$OUT"
    : >server
    timeout 60 "$RUNNER" "$gdbserver" --once 127.0.0.1:0 parked.exe --no-fork coroutines \
        >server 2>&1 &
    until port=$(grep -ao 'Listening on port [0-9]*' server); do
        kill -0 $!
        sleep 0.1
    done
    $mingw-gdb -batch -nx -x "$ROOT/platform/gdb/xco-gdb.py" -ex 'set sysroot /nowhere' \
        -ex "target remote 127.0.0.1:${port##* }" -ex 'break stop_here' -ex continue \
        -ex 'xco bt -full suspended' -ex backtrace -ex continue parked.exe | tee transcript
    wait $!
    grep '^#' transcript | stacks >found
    printf '%s\n' "suspend_holding suspended_body" "stop_here running_body" | diff - found
    grep -q "sum = 4242" transcript
}

gdbserver=/usr/share/win64/gdbserver.exe
need $mingw-gdb "$gdbserver"
check "gdb shows a suspended coroutine, and a running one" gdb_shows_a_suspended_coroutine
