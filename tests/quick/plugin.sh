#!/bin/sh
# A program survives the dlclose of a plugin that has the static library inside it.
# Cases: unloading
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

programs plugin.so
cases plugin unloading
