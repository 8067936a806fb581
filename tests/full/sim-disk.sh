#!/bin/sh
# The simulated disk, under both sets of names that glibc's headers give the calls, under ASan,
# and under strace to see that none of them reaches the kernel.
# Cases: disk
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

cases "sim disk, static" disk "$@"
cases "sim disk, shared and fortified" disk+shared+fortified "$@"
cases "sim disk, ASan" disk+shared+O0+asan "$@"

need strace

# stays_inside PROGRAM FILTER...: between the marks that the cases make, the kernel may only be
# asked about memory, signals and the process, to write to standard error, or whether the first
# simulated descriptor is free. The memory behind shared mappings is a real file, which the
# simulator may use, along with what the kernel tells about that memory.
stays_inside() {
    DISK_ROUNDS=5 strace -f -qq -y -e signal=none -e 'trace=%file,%desc,%network,%ipc,sync' \
        -o "$OUT/trace" "$@" >/dev/null
    awk '/"simulation begins"/ { inside[$1] = 1; simulations++; next }
         /"simulation ends"/ { inside[$1] = 0 }
         !inside[$1] || $2 == "<..." || /^[0-9]+ +(write\(2[,<]|mmap\(.*MAP_ANONYMOUS)/ { next }
         /fstat\(512, / { next }
         /^[0-9]+ +(memfd_create\("xco-sim"|[a-z0-9]+\([^"]*<\/memfd:xco-sim)/ { next }
         /["<]\/(proc\/swaps|proc\/[a-z0-9]+\/pagemap|sys\/kernel\/mm\/[a-z_\/]+)[">]/ { next }
         escapes++ < 20 { print "escaped: " $0 }
         END { exit escapes > 0 || simulations == 0 }' "$OUT/trace"
}

check "sim disk, static: no call reaches a real file or socket" \
    stays_inside "$OUT/disk" -copy_in -copying_out
check "sim disk, shared: no call reaches a real file or socket" \
    stays_inside "$OUT/disk+shared+fortified" -copy_in -copying_out
check_fails "sim disk: strace does see copy_in read real files" "a.pem" \
    stays_inside "$OUT/disk" copy_in_brings
