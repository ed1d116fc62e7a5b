"""The shape of the project: imports point one way, and what is public is pinned and documented.

After changing the public names on purpose, refresh their list with `python tests/test_structure.py`.
"""

import ast
import graphlib
import importlib.util
import operator
import re

import pytest

import pyasc
from support import ROOT

# A part of the package may import the parts on the lines above its own. docs/architecture.md gives the reasons.
LAYERS = [
    {"__version__", "_collector", "_lazy", "_moved", "_switches", "chip", "errors"},
    {"_allocations", "ir"},
    {"language"},
    {"c", "jit", "sim"},
    {"cpp_api"},
    {"export"},
    {"runtime", "tiling"},
    {"operators"},
    {"acl", "graphs", "torch"},
    {"cpp"},
    {"templates"},
    {"ops"},
    {"compat", "testing", "tuning"},
    {"cli"},
    {"__init__", "__main__"},
]
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}
USERS = DEPTH["templates"]  # from here on, code is written against the public names, as users' code is

NAMESPACES = ("acl", "c", "compat", "cpp", "ops", "templates", "testing", "tiling", "torch")
PINNED = ROOT / "tests" / "public_names.txt"
SOURCES = {path: ast.parse(path.read_text(encoding="utf-8")) for path in sorted(ROOT.glob("pyasc/**/*.py"))}


def imported(node, package):
    """The absolute names that are imported anywhere below the node, be it lazily or only for their types."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{module}.{alias.name}" for alias in node.names)
    else:
        for child in ast.iter_child_nodes(node):
            yield from imported(child, package)


def test_imports_point_one_way():
    backward = []
    for path, tree in SOURCES.items():
        place = path.relative_to(ROOT)
        own = place.with_suffix("").parts[1]
        assert own in DEPTH, f"give {own} a layer"
        for name in imported(tree, ".".join(place.parent.parts)):
            top, part, *_ = f"{name}.".split(".")
            if top == "pyasc" and part != own and DEPTH.get(part, USERS - 1) >= DEPTH[own]:
                backward.append(f"{place} imports {name}")
    assert backward == []


def imports_by_module():
    paths = {".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path for path in SOURCES}
    found = {}
    for module, path in paths.items():
        names = imported(SOURCES[path], ".".join(path.relative_to(ROOT).parent.parts))
        modules = {name if name in paths else name.rpartition(".")[0] for name in names}
        found[module] = {name for name in modules if name.startswith("pyasc.")} - {module}
    return found


def test_no_files_import_each_other_in_a_circle():
    graphlib.TopologicalSorter(imports_by_module()).prepare()  # its error lists the circle


def test_no_file_imports_a_module_by_its_old_name():
    imports = imports_by_module()
    assert {module: old for module, names in imports.items() if (old := names - set(imports))} == {}


def test_the_code_generator_knows_only_the_ir():
    imports = {name for module, names in imports_by_module().items() if ".codegen" in module for name in names}
    assert [name for name in imports if name.startswith(("pyasc.jit.passes", "pyasc.language"))] == []


def public_names():
    inside = [f"{space}.{name}" for space in NAMESPACES for name in getattr(pyasc, space).__all__]
    return sorted([*pyasc.__all__, *NAMESPACES, *inside])


@pytest.fixture
def names():
    pytest.importorskip("torch")
    return public_names()


def test_the_public_names_are_the_pinned_ones(names):
    pinned = PINNED.read_text(encoding="utf-8").split()
    added, removed = sorted(set(names) - set(pinned)), sorted(set(pinned) - set(names))
    assert (added, removed) == ([], []), "if that is meant, run python tests/test_structure.py"


def test_every_public_name_loads_and_no_other_is_offered(names):
    assert len(operator.attrgetter(*names)(pyasc)) == len(names)
    for module in (pyasc, *[getattr(pyasc, space) for space in NAMESPACES]):
        submodules = NAMESPACES if module is pyasc else ()
        offered = {name for name in dir(module) if name[0] not in "_@"}  # pytest adds names to a plugin's package
        assert offered == {*module.__all__, *submodules}, module.__name__


def test_a_star_import_needs_no_extra_and_hides_no_module():
    namespace = {}
    exec("from pyasc import *", namespace)
    assert "DataCopy" in namespace and "torch" not in namespace


def test_every_public_name_is_in_the_manual(names):
    manual = "\n".join(path.read_text(encoding="utf-8") for path in ROOT.glob("docs/*.md"))
    code = " ".join(map("".join, re.findall(r"```(.*?)```|`([^`]*)`", manual, re.DOTALL)))
    words = set(re.findall(r"\w+", code))
    assert [name for name in names if name.rpartition(".")[2] not in words] == []


def ids_in_the_source():
    """An id is a hyphenated phrase, or one of two words. Other such strings name a thread, a file or a command."""
    texts = {
        node.value
        for tree in SOURCES.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }
    return {text for text in texts if re.fullmatch(r"assertion|crash|(?!pyasc-)[a-z]+(-[a-z]+)+", text)}


def test_every_id_has_an_entry_with_its_cause_and_fix():
    page = (ROOT / "docs" / "errors.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `([a-z-]+)` \| .+ \| .+ \|$", page, re.MULTILINE)) == ids_in_the_source()


def test_no_file_points_outside_the_project():
    outside = re.compile(r"(?<![\w.])/(home|root|Users|work)/|\.\./shared|\bissues? #?\d|\b(this|last|next) session\b")
    folders = ("benchmarks", "docs", "examples", "pyasc", "tests", "tools")
    paths = [*ROOT.glob("*"), *[path for folder in folders for path in (ROOT / folder).rglob("*")]]
    texts = {
        path: path.read_text(encoding="utf-8")
        for path in paths
        if path.suffix in (".in", ".json", ".md", ".py", ".pyi", ".toml")
    }
    assert {str(path): found[0] for path, text in texts.items() if (found := outside.search(text))} == {}


if __name__ == "__main__":
    PINNED.write_text("\n".join([*public_names(), ""]), encoding="utf-8")
