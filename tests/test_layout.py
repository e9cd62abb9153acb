"""Imports run one way, and heavy libraries stay where they belong."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "segment"
LAYERS = [
    "__init__ arrays cores errors keywords locks notices options tasks threads version",
    "jit",
    "cluster io",
    "data",
    "labels",
    "features",
    "view",
    "result",
    "model table",
    "methods",
    "batch estimators matlab",
    "cli",
    "__main__",
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}


def imported_by(tree):
    """Every name that some code imports, inside functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def run_by(tree):
    """The same, without what only annotations need: a model and its result name each other."""
    body = [node for node in tree.body if not ast.unparse(node).startswith("if TYPE_CHECKING")]
    return imported_by(ast.Module(body, []))


TREES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in PACKAGE.rglob("*.py")
}
IMPORTS = {module: set(imported_by(tree)) for module, tree in TREES.items()}


def test_imports_run_down_the_layers_and_never_in_a_circle():
    assert {module.split(".")[1] for module in TREES} == LEVEL.keys()
    TopologicalSorter({module: set(run_by(tree)) for module, tree in TREES.items()}).prepare()
    own = {module: names & IMPORTS.keys() for module, names in IMPORTS.items()}
    for module, names in own.items():
        part = module.split(".")[1]
        for other in {name.split(".")[1] for name in names} - {part}:
            assert LEVEL[other] < max(LEVEL[part], 1), f"{module} imports {other}"


@pytest.mark.parametrize(
    ("library", "home"),
    [
        ("matplotlib", "view"),
        ("sklearn", "estimators"),
        ("pandas", "table"),
        ("numba", "jit"),
        ("click", "cli"),
    ],
)
def test_a_library_has_one_home(library, home):
    users = {
        module
        for module, names in IMPORTS.items()
        if any(name.split(".")[0] == library for name in names)
    }
    assert {module.split(".")[1] for module in users} == {home}
