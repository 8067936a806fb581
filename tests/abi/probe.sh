#!/bin/sh
# Usage: probe.sh CC [FLAG...] < MANIFEST
#
# Prints MANIFEST with its numbers measured anew, on the xco.h that the flags put on the include
# path. Fails if a name is missing or, in C, has another type. It only compiles to assembly, so CC
# may be a cross compiler. A line is one of:
#
#   struct|enum|typedef NAME SIZE ALIGNMENT [: TYPE]
#   opaque NAME : TYPE
#   field STRUCT.NAME OFFSET SIZE : TYPE
#   enumerator|macro NAME VALUE
#   function|object|thread-local NAME : TYPE
set -eu

write_probe() {
    awk -F ' : ' '
        BEGIN {
            print "#include <xco.h>"
            print "void probe(void);"
            print "void probe(void) {"
        }
        {
            split($1, word, " ")
            kind = word[1]
            name = word[2]
            subject = name
            numbers = ""
            operands = ""
            if (kind ~ /^(struct|enum|typedef)$/) {
                subject = "*(" name " *)0"
                numbers = " %0 %1"
                operands = "\"i\"(sizeof(" name ")), \"i\"(ALIGNOF(" name "))"
            } else if (kind == "opaque") {
                subject = "*(" name " *)0"
            } else if (kind == "field") {
                split(name, part, ".")
                subject = "((" part[1] " *)0)->" part[2]
                numbers = " %0 %1"
                operands = "\"i\"(offsetof(" part[1] ", " part[2] ")), \"i\"(sizeof(" subject "))"
            } else if (kind ~ /^(enumerator|macro)$/) {
                numbers = " %0"
                operands = "\"i\"((int)" name ")"
            }
            type = NF > 1 ? " : " $2 : ""
            printf "__asm__ volatile(\".ascii \\\"->%s %s%s%s\\\"\" :: %s);\n",
                kind, name, numbers, type, operands
            if (NF > 1) {
                printf "SAME_TYPE(\"%s\", %s, %s);\n", name, subject, $2
            }
        }
        END { print "}" }
    '
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
{
    cat <<'END'
#ifdef __cplusplus
#define ALIGNOF(type) alignof(type)
#define SAME_TYPE(name, subject, ...)
#else
#define ALIGNOF(type) _Alignof(type)
#define SAME_TYPE(name, subject, ...)                                              \
    _Static_assert(_Generic(&subject, __typeof__(__VA_ARGS__) *: 1, default: 0),   \
                   name " has another type")
#endif
END
    write_probe
} >"$scratch/probe.c"
"$@" -fno-lto -S -o "$scratch/probe.s" "$scratch/probe.c"
# Assemblers mark a number with $ or #.
sed -n 's/^.*\.ascii.*"->\(.*\)".*$/\1/p' "$scratch/probe.s" | tr -d '$#'
