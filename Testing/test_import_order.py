"""The import rules of docs/architecture.md, checked on the source. Every import statement counts, wherever it is."""

import ast
import re
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LIBRARY = "ShapePriorLib"


def read_import_graph(source_root, directory):
    """Map each module in `directory` to the absolute names of the modules that it imports."""
    paths = {
        ".".join(path.relative_to(source_root).with_suffix("").parts).removesuffix(".__init__"): path
        for path in directory.rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        package = module if path.stem == "__init__" else module.rpartition(".")[0]
        graph[module] = set()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                # The package root defines __version__ itself, and imports its other names on first use.
                submodules = (f"{base}.{alias.name}" for alias in node.names if alias.name != "__version__")
                graph[module] |= {name if name in paths else base for name in submodules}
    assert graph, f"{directory} has no Python files"
    return graph


@cache
def read_package_graph(name):
    # Slicer puts ShapePrior/ itself on sys.path.
    return read_import_graph(ROOT / name if name == "ShapePrior" else ROOT, ROOT / name)


def find_cycle(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def get_component(module):
    """Return the package or module directly under ShapePriorLib that holds `module`."""
    return [*module.split("."), "__init__"][1]


def read_documented_rows():
    """Map each component of the library to the index of its row in the first table of docs/architecture.md."""
    table = re.search(r"(^\|.*\n)+", (ROOT / "docs/architecture.md").read_text("utf-8"), re.MULTILINE)[0]
    first_cells = [row.split("|")[1] for row in table.splitlines()[2:]]
    rows = {name: index for index, cell in enumerate(first_cells) for name in re.findall(r"`(\w+)[^`]*`", cell)}
    return rows | {"__init__": rows["cli"]}  # It exports names from every row.


def find_order_violations(graph, rows):
    """Return the imports whose target is in a later row than the importing module."""
    return sorted(
        (module, target)
        for module, targets in graph.items()
        for target in targets & graph.keys()
        if rows[get_component(target)] > rows[get_component(module)]
    )


def find_importers(graph, packages):
    return sorted(module for module, targets in graph.items() if {name.split(".")[0] for name in targets} & packages)


def test_the_library_imports_in_the_documented_order():
    graph, rows = read_package_graph(LIBRARY), read_documented_rows()
    assert set(map(get_component, graph)) == rows.keys()
    assert not find_order_violations(graph, rows)


@pytest.mark.parametrize("package", [LIBRARY, "ShapePrior", "Training", "Benchmarks"])
def test_no_modules_import_each_other_in_a_cycle(package):
    assert find_cycle(read_package_graph(package)) is None


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        (LIBRARY, {"ShapePrior", "ShapePriorScene", "ShapePriorPanel", "Testing", "Training", "Benchmarks"}),
        ("ShapePrior", {"Testing", "fakes", "Training", "Benchmarks"}),
        ("Testing", {"Training", "Benchmarks"}),
        ("Training", {"Benchmarks"}),
    ],
)
def test_top_level_packages_import_in_one_direction(package, forbidden):
    assert not find_importers(read_package_graph(package), forbidden)


def test_only_cli_imports_tqdm_and_nothing_imports_matplotlib():
    graph = read_package_graph(LIBRARY)
    assert {get_component(module) for module in find_importers(graph, {"tqdm"})} == {"cli"}
    assert not find_importers(graph, {"matplotlib"})


@pytest.mark.parametrize(
    "source",
    [
        "import lib.high.module",
        "from lib.high.module import name",
        "from ..high import module",
        "def run():\n    from ..high.module import name",
        "if TYPE_CHECKING:\n    from ..high.module import name",
    ],
)
def test_each_form_of_import_is_checked(tmp_path, source):
    for name, text in {"low/__init__.py": source, "high/module.py": "from .. import low"}.items():
        path = tmp_path / "lib" / name
        path.parent.mkdir(parents=True)
        path.write_text(text)
    graph = read_import_graph(tmp_path, tmp_path / "lib")
    assert set(find_cycle(graph)) == {"lib.low", "lib.high.module"}
    assert find_order_violations(graph, {"low": 0, "high": 1}) == [("lib.low", "lib.high.module")]
