#!/bin/sh
# Installs the linter and the type checker for the Python scripts, where .ci/lint looks for them.
set -eu

prefix=${XCO_TOOLCHAINS:-$HOME/.cache/xco}/python
[ -x "$prefix/bin/pip" ] || python3 -m venv "$prefix"
"$prefix/bin/pip" install --quiet --disable-pip-version-check 'ruff==0.14.*' 'mypy==1.18.*' types-gdb
