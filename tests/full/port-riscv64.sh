#!/bin/sh
# 64-bit RISC-V Linux under QEMU.
# Cases: core sched
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/ports/lib.sh
. tests/ports/lib.sh
need riscv64-linux-gnu-gcc qemu-riscv64
use_rust_source std,panic_abort

CC=riscv64-linux-gnu-gcc
CFLAGS="$CFLAGS -fasynchronous-unwind-tables"
PLATFORM=riscv64
RUNNER='qemu-riscv64 -L /usr/riscv64-linux-gnu'

build CROSS_COMPILE=riscv64-linux-gnu-
run_suites core symbols
check_switch
# This glibc's `exit` has no unwind table, so xco_sched_free cannot tell that `exit` called it.
cases scheduler sched -exit_in_a_fiber_keeps -exit_in_a_callback -exit_on_another_thread
