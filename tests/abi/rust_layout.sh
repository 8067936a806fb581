#!/bin/sh
# Usage: rust_layout.sh SCRATCH_DIR [CARGO_FLAG...] < MANIFEST
#
# Fails unless the Rust types have the sizes, offsets and values in MANIFEST (see probe.sh). It adds
# constant assertions to a copy of the crate, each beside its type so that it sees private fields.
# Nothing runs, so the flags may name any --target.
set -eu

root=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "$1"
cd "$1"
shift
rm -rf src platform
for part in Cargo.toml Cargo.lock build.rs src platform; do
    cp -R "$root/$part" .
done
grep -q '^\[workspace\]' Cargo.toml || printf '\n[workspace]\n' >>Cargo.toml

find src -name '*.rs' -exec awk '
    /^pub (struct|enum|const) / {
        name = $3
        sub(/[^A-Za-z0-9_].*/, "", name)
        print name, FILENAME
        enum = $2 == "enum" ? name : ""
    }
    enum && /^ +XCO_/ {
        sub(/,/, "")
        print $1, FILENAME, enum "::"
    }
    /^}/ { enum = "" }
' {} + >homes

awk '
    function rust_name(c_name,    count, word, i, name) {
        count = split(c_name, word, "_")
        for (i = 2; i < count; i++) {
            name = name toupper(substr(word[i], 1, 1)) substr(word[i], 2)
        }
        return name
    }
    function expect(item, expression, value) {
        if (!(item in file)) {
            print "no Rust item for " $2
            exit 1
        }
        printf "const _: () = assert!(%s == %s, \"differs: %s %s\");\n",
            expression, value, $1, $2 >>file[item]
        close(file[item])
    }
    FILENAME == "homes" {
        file[$1] = $2
        prefix[$1] = $3
        next
    }
    $1 == "struct" || $1 == "enum" {
        type = rust_name($2)
        expect(type, "size_of::<" type ">()", $3)
        expect(type, "align_of::<" type ">()", $4)
    }
    $1 == "field" {
        split($2, part, ".")
        type = rust_name(part[1])
        field = part[2] == "priv" ? "private" : "r#" part[2]
        expect(type, "core::mem::offset_of!(" type ", " field ")", $3)
        expect(type, "crate::field_size(|it: &" type "| &it." field ")", $4)
    }
    $1 == "enumerator" { expect($2, prefix[$2] $2 " as i64", $3) }
' homes -
echo 'const fn field_size<S, F>(_: fn(&S) -> &F) -> usize { size_of::<F>() }' >>src/lib.rs

"${CARGO:-cargo}" check --quiet --target-dir target "$@"
