"""Rules that desktop Slicer enforces and the fakes cannot, checked on the source."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULE_DIRECTORY = ROOT / "ShapePrior"
NOT_IN_SLICER = ("matplotlib", "tqdm", "h5py", "threadpoolctl", "pandas", "sklearn", "nibabel", "pytest", "PySide6")


def list_ast_nodes(directory):
    files = list(directory.rglob("*.py"))
    assert files, f"{directory} has no Python files"
    return [(file, node) for file in files for node in ast.walk(ast.parse(file.read_bytes()))]


def get_imported_packages(node):
    if isinstance(node, ast.ImportFrom):
        return {(node.module or "").partition(".")[0]}
    return {alias.name.partition(".")[0] for alias in node.names} if isinstance(node, ast.Import) else set()


def find_pythonqt_incompatibility(node):
    """Return the reason why `node` works in PySide but not in Slicer, or None."""
    code = ast.unparse(node) if isinstance(node, ast.Attribute | ast.Constant | ast.Call) else ""
    if isinstance(node, ast.Call):
        called = ast.unparse(node.func)
        method, first_argument = called.rpartition(".")[2], node.args[0] if node.args else None
        if node.keywords and (re.match(r"(qt|ctk)\.", called) or re.fullmatch(r"(set|add|get)[A-Z]\w+", method)):
            return "keyword arguments"
        if method == "connect" and not isinstance(first_argument, ast.Constant):
            return "a signal object, or one of its overloads"
        if method == "disconnect":
            return "the fakes do not implement disconnect"
        if called == "bytes" and ".read" in code:
            return "bytes of a QByteArray"
    if isinstance(node, ast.Attribute) and re.fullmatch(r"qt(\.\w+){2,}\.value", code):
        return "an enum's value"
    if not isinstance(node, ast.Call) and "stateChanged" in code:
        return "stateChanged"
    return (
        "Python threads do not run while Slicer's event loop is idle"
        if get_imported_packages(node) & {"threading", "concurrent", "multiprocessing"}
        else None
    )


@pytest.mark.parametrize(
    "code",
    [
        "qt.QLabel(text='x')",
        "layout.addWidget(label, stretch=1)",
        "box.activated[int].connect(f)",
        "qt.Qt.Checked.value",
        "bytes(process.readAll())",
        "box.connect('stateChanged(int)', f)",
        "import threading",
    ],
)
def test_each_banned_pattern_is_recognised(code):
    assert any(map(find_pythonqt_incompatibility, ast.walk(ast.parse(code))))


def test_the_module_uses_no_banned_pattern():
    """`LazyView` is the exception: it joins its thread in every iteration of the event loop."""
    assert [
        (file.name, ast.unparse(node))
        for file, node in list_ast_nodes(MODULE_DIRECTORY)
        if find_pythonqt_incompatibility(node)
    ] == [("lazy_view.py", "from threading import Thread")]


@pytest.mark.parametrize(
    ("directory", "banned"),
    [
        ("ShapePriorLib", {"slicer", "qt", "ctk"}),
        ("ShapePrior", {*NOT_IN_SLICER, "fakes"}),
        ("ShapePrior/ShapePriorScene", {"qt", "ctk", "ShapePriorPanel"}),
        ("ShapePrior/ShapePriorPanel", {"numpy", "scipy", "SimpleITK"}),
    ],
)
def test_each_layer_avoids_its_banned_imports(directory, banned):
    assert not [
        (file.name, get_imported_packages(node))
        for file, node in list_ast_nodes(ROOT / directory)
        if get_imported_packages(node) & banned
    ]


def test_translated_strings_are_literals_and_nothing_rebinds_the_translator():
    for file, node in list_ast_nodes(MODULE_DIRECTORY):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "_":
            assert isinstance(node.args[0], ast.Constant), (file.name, node.lineno)
        if isinstance(node, ast.Name) and node.id == "_" and file.name != "i18n.py":
            assert isinstance(node.ctx, ast.Load), (file.name, node.lineno)


def test_the_extension_wizard_and_drag_and_drop_would_find_the_module():
    (entry,) = MODULE_DIRECTORY.glob("*.py")
    classes = {n.name: n for n in ast.parse(entry.read_text("ascii")).body if isinstance(n, ast.ClassDef)}
    assert [ast.unparse(base) for base in classes[entry.stem].bases] == ["ScriptedLoadableModule"]
    assert (MODULE_DIRECTORY / "Resources/Icons/ShapePrior.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((ROOT / "Resources/ShapePrior.json").read_text()).keys() >= {"$schema", "category", "scm_url"}


def test_the_library_imports_without_packages_missing_from_slicer():
    files = (file.relative_to(ROOT).with_suffix("") for file in (ROOT / "ShapePriorLib").rglob("*.py"))
    names = [".".join(file.parts) for file in files if "cli" not in file.parts and file.name != "__main__"]
    script = f"import sys; sys.modules.update(dict.fromkeys({NOT_IN_SLICER})); import {', '.join(names)}"
    process = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
