#!/bin/sh
# Thirty seconds of `make soak`.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

check "the soak builds and runs" env SOAK_SECONDS=30 tests/soak/run
