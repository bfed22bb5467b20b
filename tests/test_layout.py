"""Imports point down the layout in docs/development.md."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "sts_encoder"
LAYERS = [
    "cli", "api", "spark", "training", "evaluation", "state", "search", "pipeline", "report", "match",
    "neighbours", "encoder", "io", "store", "text", "native", "progress", "machine", "errors",
]  # fmt: skip


def modules():
    for file in sorted(PACKAGE.rglob("*.py")):
        if file != PACKAGE / "__init__.py":
            yield file, file.relative_to(PACKAGE).with_suffix("").parts[0], ast.parse(file.read_text())


def imported(tree):
    """Also inside functions and for type checkers."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_package_imports_one_above_it():
    upward = [
        f"{file.relative_to(PACKAGE)} imports {name}"
        for file, layer, tree in modules()
        for name in imported(tree)
        if name.startswith("sts_encoder.") and name.split(".")[1] not in LAYERS[LAYERS.index(layer) :]
    ]
    assert upward == []


def test_only_the_commands_load_a_module_by_name():
    loaders = {layer for file, layer, _ in modules() if "import_module(" in file.read_text()}
    assert loaders == {"cli"}
