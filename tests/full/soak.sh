#!/bin/sh
# One second of `make soak`, so that it keeps working.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

check "the soak builds and runs" env SOAK_SECONDS=1 tests/soak/run
