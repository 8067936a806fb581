#!/bin/sh
# The system's LMDB and LevelDB, unchanged, through CUTS simulated power cuts. Both map their files.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

: "${CUTS:=400}"

need_packages lmdb

# survives STORE VARIANT
survives() {
    check "$1 ($2): with syncs, nothing is lost in $CUTS power cuts" \
        "$OUT/$1-cuts" "$2" sync "$CUTS"
    check_fails "$1 ($2): without syncs, it is caught losing data" "data lost" \
        "$OUT/$1-cuts" "$2" nosync "$CUTS"
}

check "stores: the tests build" programs lmdb-cuts leveldb-cuts
survives lmdb write
survives lmdb store
survives leveldb tables
