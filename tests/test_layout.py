"""Imports run one way, and heavy libraries stay where they belong."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import segment

PACKAGE = Path(__file__).parent.parent / "segment"
LAYERS = [
    "__init__ arrays cores errors keywords locks notices options tasks threads version",
    "jit",
    "colors io",
    "image",
    "filters",
    "cluster measure semantic",
    "features",
    "mrf swatches",
    "model regions table",
    "cutout",
    "plot",
    "results",
    "api",
    "estimators matlab napari_plugin",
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


TREES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in PACKAGE.rglob("*.py")
}
IMPORTS = {module: set(imported_by(tree)) for module, tree in TREES.items()}


def test_no_imports_form_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    TopologicalSorter(IMPORTS).prepare()


def test_imports_run_down_the_layers():
    assert {module.split(".")[1] for module in TREES} <= LEVEL.keys()
    upward = []
    for module, names in IMPORTS.items():
        package = module.split(".")[1]
        for name in names & IMPORTS.keys():
            other = name.split(".")[1]
            if other != package and LEVEL[other] >= max(LEVEL[package], 1):
                upward.append(f"{module} imports {name}")
    assert not upward, "\n".join(sorted(upward))


@pytest.mark.parametrize(
    ("library", "home"),
    [
        ("matplotlib", "plot"),
        ("sklearn", "estimators"),
        ("pandas", "table"),
        ("numba", "jit"),
        ("rasterio", "io"),
        ("pyproj", "io"),
        ("click", "cli"),
        ("napari", "napari_plugin"),
        ("qtpy", "napari_plugin"),
    ],
)
def test_a_library_has_one_home(library, home):
    users = {
        module
        for module, names in IMPORTS.items()
        if any(name.split(".")[0] == library for name in names)
    }
    assert {module.split(".")[1] for module in users} == {home}


def test_qt_is_reached_only_through_qtpy():
    libraries = {name.split(".")[0] for names in IMPORTS.values() for name in names}
    assert not libraries & {"PyQt5", "PyQt6", "PySide2", "PySide6", "magicgui", "superqt"}


def test_the_napari_plugin_uses_only_the_public_library_and_nothing_uses_it():
    allowed = "segment.napari_plugin", "segment.notices"
    public = {f"segment.{name}" for name in segment.__all__}
    for module, names in IMPORTS.items():
        own = {name for name in names if name.startswith("segment.")}
        if module.startswith("segment.napari_plugin"):
            assert {name for name in own if not name.startswith(allowed)} <= public, module
        else:
            assert not any(name.startswith("segment.napari_plugin") for name in own), module
