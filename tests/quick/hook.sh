#!/bin/sh
# The tests of xco-hook that need no other library. Arguments select cases, as c_tests/test.h says.
# Cases: hook
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/hook.sh
. tests/hook.sh
# shellcheck source=tests/abi/lib.sh
. tests/abi/lib.sh

# shellcheck disable=SC2086 # CC is a list of words.
check "xco_hook.h matches its manifest" \
    probe tests/abi/xco-hook.manifest $CC -std=c11 -Iinclude -DXCO_MT -include xco_hook.h
cases hook hook+shared "$@"
