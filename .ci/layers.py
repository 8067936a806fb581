#!/usr/bin/env python3
"""Checks the structure of src/, as docs/architecture.md describes it.

Usage: layers.py [ROOT]. Prints each breach with its place, and fails if there is one.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]

# Libraries that are built on the scheduler, and may call libc themselves.
CLIENTS = ("hook", "sim")
MAY_CALL_LIBC = ("sys", "driver")
# The only files of the core that may test for the scheduler's feature.
EXTENSION_POINTS = ("lib.rs", "core/coro/mod.rs", "core/runtime/observer.rs")
SYSTEM_CALLS = re.compile(r"\b(libc|c|io_uring)::|\bstd::(fs|net|os|process|time|thread::)")


def code_of(path: Path) -> str:
    """The file without its comments and strings."""
    return re.sub(r'//.*|"(?:\\.|[^"\\\n])*"', "", path.read_text())


def module_of(path: Path) -> Module:
    parts = path.with_suffix("").parts
    return parts[:-1] if parts[-1] in ("mod", "lib") else parts


def expand(tree: str) -> Iterator[str]:
    """`a::{b, c::{d, e}}` gives `a::b`, `a::c::d` and `a::c::e`."""
    group = re.search(r"([\w:]*)\{([^{}]*)\}", tree)
    if not group:
        yield from (path for path in tree.split(",") if path)
        return
    paths = ",".join(group[1] + name for name in group[2].split(",") if name)
    yield from expand(tree[: group.start()] + paths + tree[group.end() :])


def references(module: Module, code: str) -> Iterator[Module]:
    """Each path in the code that starts at `crate` or `super`, as seen from the crate's root."""
    code = re.sub(r"pub\((crate|super)\)| as \w+", "", code)
    trees = [re.sub(r"\s", "", tree) for tree in re.findall(r"\buse ([^;]+);", code)]
    inline = re.findall(r"\b(?:crate|super)(?:::\w+)+", re.sub(r"\buse [^;]+;", "", code))
    for path in [*(path for tree in trees for path in expand(tree)), *inline]:
        parts, base = path.split("::"), module
        if parts[0] == "crate":
            yield tuple(parts[1:])
        elif parts[0] == "super":
            while parts and parts[0] == "super":
                parts, base = parts[1:], base[:-1]
            yield (*base, *parts)


def core_breaches(path: Path, code: str, text: str) -> Iterator[str]:
    if any(target[:1] == ("sched",) for target in references(module_of(path), code)):
        yield "the core uses the scheduler"
    if 'feature = "sched"' in text and path.as_posix() not in EXTENSION_POINTS:
        yield "the core tests for the scheduler outside an extension point"


def sched_breaches(module: Module, code: str, layers: list[str]) -> Iterator[str]:
    layer = module[1]
    if layer not in layers:
        yield f"{layer} is not a layer of src/sched/mod.rs"
        return
    used = {target[1] for target in references(module, code) if target[:1] == ("sched",)}
    for other in sorted(used.intersection(layers[layers.index(layer) + 1 :])):
        yield f"{layer} uses the later layer {other}"
    if layer not in MAY_CALL_LIBC and SYSTEM_CALLS.search(code):
        yield f"{layer} reaches the system by itself"
    if layer != "calls" and "no_mangle" in code:
        yield f"{layer} exports a function"


def circles(imports: dict[Module, set[Module]]) -> Iterator[str]:
    """Within a layer, files may share the types of their parent, but no two may need each other."""
    graph = {
        module: {other for other in imports if any(t[: len(other)] == other for t in targets)}
        for module, targets in imports.items()
    }
    try:
        TopologicalSorter({module: uses - {module} for module, uses in graph.items()}).prepare()
    except CycleError as error:
        yield "src/sched: a circle of imports: " + " -> ".join(map("::".join, error.args[1]))


def breaches(source: Path) -> Iterator[str]:
    layers = re.findall(r"\bmod (\w+);", code_of(source / "sched/mod.rs"))
    imports: dict[Module, set[Module]] = {}
    for file in sorted(source.rglob("*.rs")):
        path, code = file.relative_to(source), code_of(file)
        module = module_of(path)
        if path.parts[0] in CLIENTS or path.stem == "tests" or module == ("sched",):
            continue
        if path.parts[0] != "sched":
            found = core_breaches(path, code, file.read_text())
        else:
            found = sched_breaches(module, code, layers)
            if len(module) == 3:
                imports[module] = set(references(module, code))
        yield from (f"src/{path}: {breach}" for breach in found)
    yield from circles(imports)


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
    found = list(breaches(root / "src"))
    for breach in found:
        print(breach, file=sys.stderr)
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
