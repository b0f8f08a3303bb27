"""Fails if Rust files import each other in a circle, a folder of `diagnose` imports from one above it, or a type leaves
its module with no line that says what it is.

    structure.py SOURCE_FOLDER...

It reads the files as rustfmt leaves them. A `pub use` only passes a name on, so an import of that name counts as
one of the file that defines it.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]

# The folders of a crate, from the top down.
LAYERS = {"diagnose": ["answers", "runners", "findings", "views", "facts", "wording"]}

PUBLIC_TYPE = re.compile(r"^pub(?:\(\w+\))? (?:struct|enum|trait|type) (\w+)")
USE = re.compile(r"^\s*(pub(?:\(\w+\))? )?use ([^;]+);", re.MULTILINE)
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")


def undescribed_types(file: Path) -> Iterator[str]:
    is_described = False
    for number, line in enumerate(file.read_text().splitlines(), 1):
        if (found := PUBLIC_TYPE.match(line)) and not is_described:
            yield f"{file}:{number}: no line says what {found[1]} is"
        is_described = line.startswith("///") or is_described and line.startswith(("#[", " ", ")]"))


def paths_in(tree: str) -> list[Module]:
    """`a::{b, c::d}` gives (a, b) and (a, c, d)."""
    paths: list[Module] = []
    prefixes: list[Module] = [()]
    for words, mark in re.findall(r"([^{},]*)([{},]|$)", re.sub(r"\s+as\s+\w+|\s", "", tree)):
        path = prefixes[-1] + tuple(word for word in words.split("::") if word)
        if mark == "{":
            prefixes.append(path)
        elif words:
            paths.append(path)
        if mark == "}":
            prefixes.pop()
    return paths


class Crate:
    def __init__(self, root: Path) -> None:
        self.layers = LAYERS.get(root.resolve().parent.name)
        self.files: dict[Module, Path] = {}
        for file in sorted(root.rglob("*.rs")):
            parts = file.relative_to(root).with_suffix("").parts
            if "tests" not in parts:
                self.files[parts[:-1] if parts[-1] in ("lib", "main", "mod") else parts] = file

    def code(self, module: Module) -> str:
        text = re.split(r"#\[cfg\(test\)\]\n(?:mod tests \{|proptest)", self.files[module].read_text())[0]
        return re.sub(r"^\s*//.*", "", text, flags=re.MULTILINE)

    def definer(self, module: Module, path: Module) -> Module | None:
        """The module that defines what `path` names in `module`. None for another crate's."""
        if path[0] not in ("crate", "super", "self") and module + path[:1] not in self.files:
            return None
        for word in path:
            if word in ("crate", "super"):
                module = module[:-1] if word == "super" else ()
            elif module + (word,) in self.files:
                module += (word,)
            elif word != "self":
                return self.passer(module, word) or module
        return module

    def passer(self, module: Module, name: str) -> Module | None:
        passed = (path for is_public, tree in USE.findall(self.code(module)) if is_public for path in paths_in(tree))
        for path in passed:
            source = self.definer(module, path) if path[-1] in (name, "*") else None
            definition = rf"^\s*pub \w+ {name}\b"
            if source is not None and (path[-1] == name or re.search(definition, self.code(source), re.MULTILINE)):
                return source
        return None

    def imports(self, module: Module) -> set[Module]:
        code = self.code(module)
        paths = [path for is_public, tree in USE.findall(code) if not is_public for path in paths_in(tree)]
        body = USE.sub("", code)
        paths += [tuple(path.split("::")) for path in INLINE_PATH.findall(body)]
        paths += [(child, name) for child, name in re.findall(r"(?<![\w:])(\w+)::(\w+)", body)]
        found = {self.definer(module, path) for path in paths}
        used = (path for is_public, tree in USE.findall(code) if is_public for path in paths_in(tree))
        found |= {self.definer(module, path) for path in used if re.search(rf"\b{re.escape(path[-1])}\b", body)}
        return {other for other in found if other is not None and other != module}

    def upward_imports(self) -> Iterator[str]:
        if self.layers is None:
            return
        depth = {(layer,): index for index, layer in enumerate(self.layers)}
        for module, file in self.files.items():
            if module[:1] in depth:
                above = (other for other in self.imports(module) if depth.get(other[:1], len(depth)) < depth[module[:1]])
                yield from (f"{file} imports {self.files[other]}, which is above it" for other in sorted(above))
            elif module:
                yield f"{file} is in none of the folders {', '.join(self.layers)}"

    def circles(self) -> Iterator[str]:
        graph = {module: self.imports(module) for module in self.files}
        while True:
            try:
                TopologicalSorter(graph).prepare()
                return
            except CycleError as error:
                circle: list[Module] = error.args[1][::-1]
                yield "a circle: " + " imports ".join(str(self.files[module]) for module in circle)
                graph[circle[-2]].discard(circle[-1])


def main() -> int:
    crates = [Crate(Path(folder)) for folder in sys.argv[1:]]
    faults = [fault for crate in crates for fault in [*crate.circles(), *crate.upward_imports()]]
    faults += [fault for crate in crates for file in crate.files.values() for fault in undescribed_types(file)]
    print("\n".join(faults) or f"{sum(len(crate.files) for crate in crates)} files are in order")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
