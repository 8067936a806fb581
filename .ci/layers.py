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

# Each library uses only those before it. The core's modules lie at the crate's root.
LIBRARIES = ("core", "sched", "hook", "sim")
# The only file that names a later library. The scheduler's layers and its seam may use each other.
SEAM = ("sched", "seam")
# The only files of the hooks that use the scheduler.
ADAPTERS = (("hook", "scheduler"), ("hook", "own_thread"))
# The depth at which the parts of each library lie.
CHECKED_FOR_CIRCLES = (("sched", 3), ("hook", 2), ("sim", 3))
MAY_CALL_LIBC = ("seam", "sys", "driver")
MAY_EXPORT = (("sched", "calls"), ("hook",), ("sim", "front"), ("sim", "calls"))
# The only files of the core that may test for the scheduler's feature.
EXTENSION_POINTS = (("core", "coro"), ("core", "runtime", "observer"), ("core", "misuse"))
SYSTEM_CALLS = re.compile(r"\b(libc|c|io_uring)::|\bstd::(fs|net|os|process|time|thread::)")
SYSTEM_LIBRARY = re.compile(r"\bstd::(fs|io|os|process|time|thread)\b")
UNSAFE_FUNCTION = re.compile(r"((?:^ *(?:///|#\[).*\n)*)[ \w():]*\bunsafe fn (\w+)", re.MULTILINE)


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
    # In a macro, `$crate` starts a path of whoever expands it.
    code = re.sub(r"\buse [^;]+;|\$crate", "", code)
    inline = re.findall(r"\b(?:crate|super)(?:::\w+)+", code)
    for path in [*(path for tree in trees for path in expand(tree)), *inline]:
        parts, base = path.split("::"), module
        if parts[0] == "crate":
            yield tuple(parts[1:])
        elif parts[0] == "super":
            while parts and parts[0] == "super":
                parts, base = parts[1:], base[:-1]
            yield (*base, *parts)


def library_of(module: Module) -> str:
    return module[0] if module and module[0] in LIBRARIES else "core"


def library_breaches(module: Module, uses: set[Module], text: str) -> Iterator[str]:
    own = library_of(module)
    for later in LIBRARIES[LIBRARIES.index(own) + 1 :] if module != SEAM else ():
        if any(library_of(target) == later for target in uses):
            yield f"{own} uses the later library {later}"
        is_extension_point = later == "sched" and module in EXTENSION_POINTS
        if re.search(rf'feature\s*=\s*"{later}"', text) and not is_extension_point:
            yield f"{own} tests for {later} outside an extension point"
    if re.search(r"\buse crate::(\*|sched|hook|sim)( as \w+)?;", text):
        yield "it imports a whole library, which hides what it uses"
    if own == "hook" and module not in ADAPTERS and "sched" in map(library_of, uses):
        yield "a hook uses the scheduler without its adapter"


def layers_in(file: Path) -> dict[str, int]:
    """The rank of each module that the file declares. A blank line starts the next layer."""
    groups = (re.findall(r"^[\w() ]*mod (\w+);", it, re.M) for it in file.read_text().split("\n\n"))
    return {name: rank for rank, names in enumerate(groups) for name in names}


def is_above_sys(target: Module) -> bool:
    return target[0] == "sched" and target[1:2] != ("sys",)


def layer_breaches(
    module: Module, uses: set[Module], code: str, ranks: dict[str, int]
) -> Iterator[str]:
    library, layer = module[:2]
    if layer not in ranks:
        yield f"{layer} is not a layer of src/{library}/mod.rs"
        return
    for other in sorted({target[1] for target in uses if target[:1] == (library,) and target[1:]}):
        if ranks.get(other, 0) > ranks[layer] and module[:2] != SEAM:
            yield f"{layer} uses the later layer {other}"
    if library == "sched" and layer not in MAY_CALL_LIBC and SYSTEM_CALLS.search(code):
        yield f"{layer} reaches the system by itself"
    if module[:2] == ("sim", "model") and (
        SYSTEM_LIBRARY.search(code) or any(it[0] == "hook" or is_above_sys(it) for it in uses)
    ):
        yield "a model uses more than errors and numbers"
    may_export = any(module[: len(place)] == place for place in MAY_EXPORT)
    if not may_export and re.search(r"no_mangle|export_name|\b(hooks|simulated)!", code):
        yield f"{layer} exports a function"


def unstated_contracts(text: str) -> Iterator[str]:
    for comment, name in UNSAFE_FUNCTION.findall(text):
        if "# Safety" not in comment:
            yield f"the unsafe function {name} states no contract"


def circles(imports: dict[Module, set[Module]]) -> Iterator[str]:
    """Files may share the types of their parent, but no two may need each other."""
    graph = {
        module: {other for other in imports if any(t[: len(other)] == other for t in targets)}
        for module, targets in imports.items()
    }
    try:
        TopologicalSorter({module: uses - {module} for module, uses in graph.items()}).prepare()
    except CycleError as error:
        yield "src: a circle of imports: " + " -> ".join(map("::".join, error.args[1]))


def breaches(source: Path) -> Iterator[str]:
    layers = {library: layers_in(source / library / "mod.rs") for library in LIBRARIES[1:]}
    imports: dict[Module, set[Module]] = {}
    for file in sorted(source.glob("*/**/*.rs")):
        path, code, text = file.relative_to(source), code_of(file), file.read_text()
        module = module_of(path)
        if "tests" in module:
            continue
        uses = set(references(module[1:] if module[0] == "core" else module, code))
        found = [*library_breaches(module, uses, text), *unstated_contracts(text)]
        # Beside each hook, a macro makes a module `real` that only calls libc's own function.
        uses = {target for target in uses if target[:1] != ("hook",) or "real" not in target}
        if module[0] in layers and module[1:]:
            found += layer_breaches(module, uses, code, layers[module[0]])
        if (module[0], len(module)) in CHECKED_FOR_CIRCLES and module[:2] != SEAM:
            imports[module] = uses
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
