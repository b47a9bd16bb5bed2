"""The rules of docs/architecture.md that the compiler does not enforce."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CRATES = [*sorted(ROOT.glob("crates/*/src")), ROOT / "functions/src", ROOT / "tests/src"]


def code(file):
    return re.sub(r"//.*", "", file.read_text()).split("#[cfg(test)]\nmod tests {")[0]


def expand(tree):
    """`a::{b, c::d}` gives `a::b` and `a::c::d`."""
    prefix, brace, body = tree.strip().partition("{")
    if not brace:
        return [prefix.split(" as ")[0]] if prefix else []
    paths, depth, start = [], 0, 0
    for index, letter in enumerate(body[:-1] + ","):
        depth += (letter == "{") - (letter == "}")
        if letter == "," and depth == 0:
            paths += [prefix + path for path in expand(body[start:index])]
            start = index + 1
    return paths


def mutual_imports(source):
    """Pairs of modules that import each other, unless one contains the other."""
    used = {}
    for file in source.rglob("*.rs"):
        module = tuple(part for part in file.relative_to(source).with_suffix("").parts if part not in ("mod", "lib"))
        paths = [path for tree in re.findall(r"\buse ([^;]+);", code(file)) for path in expand(tree)]
        paths += re.findall(r"(?<!use )\b(?:crate|super)(?:::\w+)+", code(file))
        used[module] = [path.split("::") for path in paths]

    def home(module, path):
        if path[0] not in ("crate", "self", "super") and (*module, path[0]) not in used:
            return None
        for name in path:
            if name in ("crate", "self", "super"):
                module = {"crate": (), "self": module, "super": module[:-1]}[name]
            elif (*module, name) in used:
                module = (*module, name)
            else:
                exported = (home(module, other) for other in used[module] if other[-1] == name and other is not path)
                return next(exported, module)
        return module

    imports = {module: {home(module, path) for path in paths} for module, paths in used.items()}
    return [
        (a, b) for a in imports for b in imports if a < b and b[: len(a)] != a and b in imports[a] and a in imports[b]
    ]


@pytest.mark.parametrize("source", CRATES, ids=lambda source: source.parent.name)
def test_no_two_files_import_each_other(source):
    assert mutual_imports(source) == []


def test_a_cycle_through_a_reexport_is_found(tmp_path):
    (tmp_path / "lib.rs").write_text("mod a; mod b; pub use self::a::A;")
    (tmp_path / "a.rs").write_text("use super::{b::{B, C}};")
    (tmp_path / "b.rs").write_text("use crate::A;")
    assert mutual_imports(tmp_path) == [(("a",), ("b",))]


def test_only_the_aws_layer_uses_the_sdk_and_it_knows_no_record():
    layer = ROOT / "crates/engine/src/aws"
    for file in (file for source in CRATES for file in source.rglob("*.rs")):
        forbidden = r"\b(store|records)::|\b(Rollout|Drain)\b" if file.is_relative_to(layer) else r"\baws_sdk_"
        assert not re.search(forbidden, code(file)), file
