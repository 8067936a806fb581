#!/bin/sh
# The fast paths reach the switch by jumps. Nothing in the source forces that, and a frame that is
# left open costs a mispredicted return on every switch, so this reads the machine code.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need objdump

if [ "$PLATFORM-$(uname -s)" != x86_64-Linux ]; then
    skip tail-calls "it reads x86-64 ELF"
    exit 0
fi

# code_of LIBRARY PATTERN: the instructions and relocations of the functions with such a name.
code_of() {
    awk -v name="$2>:\$" '/^[0-9a-f]+ </ { wanted = $0 ~ name } wanted' "$OUT/$1.s"
}

# jumps_to LIBRARY FUNCTION TARGET: it refers to the target, and only ever by a jump.
jumps_to() {
    code_of "$1" "$2" | awk -v target="$3" '
        /R_X86_64/ && $0 ~ target { uses++; if (previous !~ /\tj[a-z]+ /) { print previous; calls++ } }
        { previous = $0 }
        END { exit !(uses > 0 && calls == 0) }'
}

for library in xco xco-mt xco-sched; do
    objdump -drC --no-show-raw-insn "$LIBDIR/lib$library.a" >"$OUT/$library.s"
    check "$library: a step jumps to the switch" \
        jumps_to "$library" '(switch::step|xco__inlined_coro_step)' xco_platform_resume
    check "$library: xco_suspend jumps to the switch" \
        jumps_to "$library" xco_suspend xco_platform_suspend
done

for function in switch_away leave_with_care prepare_and_switch return_to_resumer; do
    check "$function jumps to the switch" jumps_to xco-sched "::$function" xco_platform_
done
for function in switch_away_until queue::send queue::receive xco_fiber_yield xco_fiber_park \
    xco_fiber_sleep xco_fiber_send xco_fiber_recv xco_fiber_wait xco_fiber_join; do
    check "$function jumps to switch_away" jumps_to xco-sched "$function" switch_away
done

calls_the_switch() {
    ! jumps_to xco-sched dispatch::dispatch xco_platform_resume
}
check "the dispatcher, which has to call, is told apart" calls_the_switch
