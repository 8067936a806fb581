#!/bin/sh
# Every callee-saved register of this platform survives a switch.
# Cases: registers
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

cases "$PLATFORM" registers
