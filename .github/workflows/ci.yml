name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # What a user runs. Checks that need ELF tools report a skip on macOS, which CI=true would fail.
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, macos-15-intel, ubuntu-latest, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: env -u CI make test

  # The original xco.h is not ours to publish, so it comes from a secret:
  #     gzip -9 <xco.h | base64 | gh secret set XCO_ORIGINAL_GZIP_BASE64
  # A pull request from a fork sees no secrets, and gets only the job above.
  everything:
    if: github.event_name == 'push' || !github.event.pull_request.head.repo.fork
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: rust:1.95-bookworm
      # For gdb and io_uring, which the default filter blocks.
      options: --cap-add=SYS_PTRACE --security-opt seccomp=unconfined
    steps:
      - uses: actions/checkout@v4
        with:
          # tests/full/release.sh needs the commits of the earlier releases.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - name: Prepare
        env:
          ORIGINAL: ${{ secrets.XCO_ORIGINAL_GZIP_BASE64 }}
        run: |
          if [ -z "$ORIGINAL" ]; then
            echo "::error::the secret XCO_ORIGINAL_GZIP_BASE64 is not set"
            exit 1
          fi
          mkdir /tmp/original
          echo "$ORIGINAL" | base64 -d | gunzip >/tmp/original/xco.h
          git config --global --add safe.directory '*'
          rustup component add clippy rustfmt
      - run: XCO_ORIGINAL=/tmp/original/xco.h .ci/run
