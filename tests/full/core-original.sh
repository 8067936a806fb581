#!/bin/sh
# The core's behaviour for programs built on the original header, alone or mixed with ours.
# Cases: core both-headers addresses
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need_original

on_library() {
    cases "$1, static" "core+$1+original"
    cases "$1, shared" "core+$1+original+shared" -million
    cases "$1, both headers, static" "both-headers+$1"
    cases "$1, both headers, shared" "both-headers+$1+shared"
    cases "$1, original, PIE" "addresses+$1+shared+original+pie" one_address
    cases "$1, original, not PIE" "addresses+$1+shared+original+no-pie" one_address
    cases "$1, ours, not PIE" "addresses+$1+shared+no-pie" one_address
}

together on_library xco xco-mt
