#!/bin/sh
# Records the named variables in $BUILD/settings, as a makefile. The file changes only when a value
# does, which then rebuilds the libraries.
set -eu

settings=$(for name; do
    printf '%s := %s\n' "$name" "$(printenv "$name")"
done | sed 's/\$/$$/g; s/#/\\#/g')

if [ "$settings" != "$(cat "$BUILD/settings" 2>/dev/null)" ]; then
    mkdir -p "$BUILD"
    printf '%s\n' "$settings" >"$BUILD/settings"
fi
