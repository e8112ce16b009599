"""The layers import in one direction, and the source follows the conventions of the project."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest
from support import ROOT

BASE_LAYER = ["messages", "exceptions", "utils", "options", "runtime"]
ARRAY_LAYER = ["neighbors", "splitting", "metrics", "models", "samplers"]
TABLE_LAYER = ["io", "schema", "synthesis", "leakage"]
JOB_LAYER = ["pipeline", "evaluation"]
INTERFACE_LAYER = ["reporting", "api", "python", "cli", "__main__"]
PACKAGE_ORDER = [*BASE_LAYER, *ARRAY_LAYER, *TABLE_LAYER, *JOB_LAYER, *INTERFACE_LAYER]

SOURCE_DIRECTORY = ROOT / "resample_cli"
MODULES = {
    ".".join(path.relative_to(SOURCE_DIRECTORY).with_suffix("").parts): ast.parse(path.read_text())
    for path in SOURCE_DIRECTORY.rglob("*.py")
    if path != SOURCE_DIRECTORY / "__init__.py"
}
FLAG_PATTERN = re.compile(r"(?<![\w-])--[a-z]")


def get_package(module):
    return module.partition(".")[0]


def select_modules(packages):
    return {module: tree for module, tree in MODULES.items() if get_package(module) in packages}


def iter_project_imports(tree):
    """Yield the project's modules that `tree` imports, inside functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("resample_cli."):
            module = node.module.removeprefix("resample_cli.")
            candidates = [module, *(f"{module}.{alias.name}" for alias in node.names)]
            yield from (candidate for candidate in candidates if candidate in MODULES)


def iter_libraries(tree):
    """Yield the top-level name of everything that `tree` imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (get_package(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield get_package(node.module)


def iter_string_literals(tree):
    """Yield the strings in `tree`, except for docstrings."""
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        is_string = isinstance(node, ast.Constant) and isinstance(node.value, str)
        if is_string and id(node) not in docstrings:
            yield node.value


def iter_public_definitions(body):
    """Yield the public functions, classes and methods in `body`. Properties need no docstring."""
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_"):
            decorators = " ".join(map(ast.unparse, node.decorator_list))
            if not re.search("property|override|setter", decorators):
                yield node
            if isinstance(node, ast.ClassDef):
                yield from iter_public_definitions(node.body)


def test_each_package_imports_only_from_those_below_it():
    imports = [
        (module, target) for module in MODULES for target in iter_project_imports(MODULES[module])
    ]
    upward = [
        (module, target)
        for module, target in imports
        if PACKAGE_ORDER.index(get_package(module)) < PACKAGE_ORDER.index(get_package(target))
    ]
    assert len(imports) > 100
    assert upward == []


def test_imports_have_no_cycle():
    graph = {module: set(iter_project_imports(tree)) for module, tree in MODULES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_array_layer_imports_no_table_library():
    table_libraries = {"pyarrow", "pandas", "polars", "narwhals"}
    modules = select_modules(ARRAY_LAYER)
    assert modules
    assert [
        name for name, tree in modules.items() if table_libraries & {*iter_libraries(tree)}
    ] == []


def test_array_layer_runs_without_setup_or_table_code():
    script = f"""
import sys
import numpy as np
from resample_cli.neighbors.feature_matrix import FeatureMatrix
from resample_cli.samplers.over_sampling.smote import apply_smote
from resample_cli.samplers.strategy import SamplingStrategy

rng = np.random.default_rng(0)
features, labels = FeatureMatrix.from_array(rng.random((30, 2))), np.repeat([0, 1], [20, 10])
result = apply_smote(features, labels, SamplingStrategy.from_labels(labels), rng, k=3)
assert len(result.synthetic.base_indices) == 10
packages = {{name.split(".")[1] for name in sys.modules if name.startswith("resample_cli.")}}
assert packages <= {{*{BASE_LAYER + ARRAY_LAYER}}}, packages
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("subpackage", ["kernels", "pruning"])
def test_samplers_do_not_import_the_internals_of_the_neighbor_search(subpackage):
    trees = select_modules(["samplers"]).values()
    imported = {module for tree in trees for module in iter_project_imports(tree)}
    assert "neighbors.search" in imported
    assert [module for module in imported if module.startswith(f"neighbors.{subpackage}")] == []


def test_reporting_imports_no_package_that_computes_results():
    trees = select_modules(["reporting"])
    imports = [
        (name, target) for name, tree in trees.items() for target in iter_project_imports(tree)
    ]
    computing_packages = {"metrics", "models", "neighbors", "splitting"}
    assert imports
    assert [pair for pair in imports if get_package(pair[1]) in computing_packages] == []


def test_only_help_and_text_reports_spell_command_line_flags():
    packages = set(PACKAGE_ORDER) - {"cli", "reporting", "options"}
    spelled = [
        (module, text)
        for module, tree in select_modules(packages).items()
        if not module.endswith(".options")  # declarations, with their flags and help
        for text in iter_string_literals(tree)
        if FLAG_PATTERN.search(text)
    ]
    assert spelled == []


def test_no_f_string_renders_a_parameter_before_the_interface_can():
    rendered = [
        (module, node.lineno)
        for module, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.JoinedStr) and "Parameter(" in ast.unparse(node)
    ]
    assert rendered == []


def test_every_module_and_public_definition_has_a_docstring():
    undocumented = [
        (module, getattr(node, "name", "the module"))
        for module, tree in MODULES.items()
        for node in [tree, *iter_public_definitions(tree.body)]
        if not ast.get_docstring(node)
    ]
    assert undocumented == []
