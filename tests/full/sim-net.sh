#!/bin/sh
# The simulated network, much of it side by side with the kernel's. Arguments select cases.
# Cases: sim-net
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need_glibc

cases "sim net, static" sim-net "$@"
cases "sim net, shared and fortified" sim-net+shared+fortified "$@" -random_calls
cases "sim net, ASan" sim-net+O0+asan "$@"
