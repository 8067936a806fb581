#!/bin/sh
# The core's behaviour through our header, with and without XCO_MT, static and shared.
# Cases: core larger
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

on_library() {
    cases "$1, static" "core+$1"
    cases "$1, shared" "core+$1+shared" -million
}

together on_library xco xco-mt
cases "XCO_SIZE=256" larger
