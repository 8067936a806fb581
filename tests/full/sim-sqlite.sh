#!/bin/sh
# The system's SQLite, unchanged, through CUTS simulated power cuts in each journal mode.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

: "${CUTS:=400}"

need_packages sqlite3

check "sqlite: the test builds" programs power-cuts
for mode in DELETE WAL; do
    check "sqlite: journal_mode=$mode, synchronous=EXTRA loses nothing in $CUTS power cuts" \
        "$OUT/power-cuts" "$mode" EXTRA "$CUTS"
    check_fails "sqlite: journal_mode=$mode, synchronous=OFF is caught losing data" "data lost" \
        "$OUT/power-cuts" "$mode" OFF "$CUTS"
done
