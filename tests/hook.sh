# shellcheck shell=sh
# What the suites for xco-hook share. Source it after lib.sh.

need_glibc

# Not under $OUT, whose path may be too long for a Unix socket, and closed to a server's user.
SCRATCH=$(mktemp -d)
export SCRATCH
# shellcheck disable=SC2154 # lib.sh sets it.
trap 'clean_up; rm -rf "$SCRATCH"; [ ! -e "$failure_mark" ] || exit 1' EXIT
trap 'exit 1' INT TERM

# A suite that starts a server defines this again.
clean_up() {
    :
}

# The suite's jobs share these, so they are built before any starts.
programs libresolver.so libper-thread-plain.so libper-thread-exported.so \
    libper-thread-descriptors.so
export TEST_LIBRARIES="$OUT"
