#!/bin/sh
# The register and unwind tests of this machine's port can fail.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/ports/lib.sh
. tests/ports/lib.sh

check_switch
