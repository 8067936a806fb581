#!/usr/bin/env python3
"""Usage: declarations.py HEADER [FLAG...]

Prints what HEADER declares, as clang sees it, in the form of a manifest without numbers.
Piped through probe.sh, that records a manifest.
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

Node = dict[str, Any]


def clang(*arguments: str) -> str:
    command = ["clang", "-std=c11", "-xc", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def type_of(node: Node) -> str:
    return re.sub(r"\b_Bool\b", "bool", node["type"]["qualType"])


def children(node: Node, kind: str) -> list[Node]:
    return [child for child in node.get("inner", []) if child["kind"] == kind]


def describe_typedef(typedef: Node, unit: Node) -> Iterator[str]:
    name, written = typedef["name"], type_of(typedef)
    keyword, _, tag = written.partition(" ")
    if keyword == "enum":
        yield f"enum {name}"
    elif keyword == "struct":
        own_id = typedef["inner"][0]["ownedTagDecl"]["id"]
        fields = [
            field
            for record in children(unit, "RecordDecl")
            if record["id"] == own_id or record.get("name") == tag
            for field in children(record, "FieldDecl")
        ]
        kind = "struct" if fields else "opaque"
        # clang lends a struct without a tag the name of its typedef.
        yield f"{kind} {name}" if tag == name else f"{kind} {name} : {written}"
        for field in fields:
            yield f"field {name}.{field['name']} : {type_of(field)}"
    else:
        yield f"typedef {name} : {written}"


def describe(node: Node, unit: Node) -> Iterator[str]:
    kind, name = node["kind"], node.get("name", "")
    if kind == "EnumDecl":
        for constant in children(node, "EnumConstantDecl"):
            if constant["name"].startswith("XCO_"):
                yield f"enumerator {constant['name']}"
    elif not name.startswith("xco_"):
        return
    elif kind == "TypedefDecl":
        yield from describe_typedef(node, unit)
    elif kind == "FunctionDecl":
        yield f"function {name} : {type_of(node)}"
    elif kind == "VarDecl":
        yield f"{'thread-local' if 'tls' in node else 'object'} {name} : {type_of(node)}"


def declarations(header: str, flags: list[str]) -> list[str]:
    unit = json.loads(clang("-fsyntax-only", "-Xclang", "-ast-dump=json", *flags, header))
    lines = [line for node in unit["inner"] for line in describe(node, unit)]
    macros = re.findall(r"^#define (XCO_\w+) \S", clang("-E", "-dM", *flags, header), re.M)
    return lines + [f"macro {name}" for name in sorted(macros) if name != "XCO_MT"]


def main() -> None:
    header, *flags = sys.argv[1:]
    # The platform's header is ours under either xco.h, so it is no part of the record.
    seen = set(declarations("/dev/null", [*flags, "-include", "xco_platform.h"]))
    for line in declarations(header, flags):
        if line not in seen:
            seen.add(line)
            print(line)


if __name__ == "__main__":
    main()
