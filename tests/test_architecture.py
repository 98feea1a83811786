"""Imports point one way, and reach nothing private or optional."""

import ast
import graphlib
import importlib.util
import sys
from pathlib import Path

import skselect

PACKAGE = Path(skselect.__file__).parent
LAYERS = [
    {"exceptions", "_extras", "_table_formats"},
    {"_numerics", "_pickling"},
    {"_typing", "_diagnostics", "_runtime"},
    {"_inputs", "_pipelines", "tables"},
    {"_base", "_models", "datasets"},
    {"_resampling", "smoothing", "model_selection"},
    {"selection", "matching"},
    {"metrics", "_sensitivity", "_compare"},
    {"plots"},
    {"__init__"},
]
REQUIRED = {"joblib", "narwhals", "numpy", "scipy", "sklearn", "threadpoolctl"}
PUBLIC = {"datasets", "exceptions", "metrics", "model_selection", "plots", "tables"}
# Importing these, and so all that they import, must need numpy and scipy alone.
ARITHMETIC = [
    "_models.flexible.regression",
    "_models.flexible.calibration",
    "_models.flexible.wide",
    "_models.index_model",
    "_sensitivity.omitted_variable",
    "matching._decomposition",
    "matching._effect_curve",
    "matching._kernel_rule",
    "matching._neighbor_rule",
    "selection._families.normal",
    "selection._families.probit",
    "selection._lee_trimming",
    "selection._maximum_likelihood",
    "selection._normality",
    "selection._wrappers.label_correlation",
    "selection._families.student",
]


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)


def imports():
    """(module, the module it imports, a name it takes) triples, for imports that run."""
    for path in PACKAGE.rglob("*.py"):
        module = module_name(path)
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.Import):
                yield from ((module, alias.name, "") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), module.rpartition(".")[0]
                )
                yield from ((module, source, alias.name) for alias in node.names)


def import_graph():
    graph = {}
    for module, source, _ in imports():
        graph.setdefault(module, set()).add(source)
    return graph


def test_imports_point_downward():
    depth = {name: i for i, layer in enumerate(LAYERS) for name in layer}
    for module, source, _ in imports():
        if source.startswith("skselect."):
            user, used = module.split(".")[1], source.split(".")[1]
            assert user == used or depth[user] > depth[used], (module, source)
    graphlib.TopologicalSorter(import_graph()).prepare()  # raises on a cycle within a subpackage


def test_third_party_imports():
    for module, source, name in imports():
        library = source.split(".")[0]
        if library != "skselect" and library not in sys.stdlib_module_names:
            assert library in REQUIRED, (module, source)
            assert "._" not in f"{source}.{name}", (module, source, name)


def test_arithmetic_needs_only_numpy_and_scipy():
    graph, seen = import_graph(), set()
    pending = [f"skselect.{name}" for name in ARITHMETIC]
    pending += [name for name in graph if name.startswith("skselect._numerics.")]
    assert set(pending) <= graph.keys()
    while pending:
        module = pending.pop()
        for source in graph.get(module, set()) - seen:
            assert source.split(".")[0] not in REQUIRED - {"numpy", "scipy"}, (module, source)
            seen.add(source)
            pending.append(source)


def test_internal_modules_start_with_an_underscore():
    for path in PACKAGE.rglob("*.py"):
        parts = module_name(path).split(".")[1:]
        assert any(part.startswith("_") for part in parts) or ".".join(parts) in PUBLIC, path


def test_every_class_and_estimator_is_documented():
    for path in PACKAGE.rglob("*.py"):
        classes = [n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.ClassDef)]
        assert [node.name for node in classes if not ast.get_docstring(node)] == [], path
    for name in skselect.__all__:
        if hasattr(getattr(skselect, name), "fit"):
            assert "References\n" in getattr(skselect, name).__doc__, name
