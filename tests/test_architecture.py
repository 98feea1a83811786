"""Imports point one way, and reach nothing private or optional."""

import ast
import graphlib
import importlib.util
import sys
from pathlib import Path

import skselect

PACKAGE = Path(skselect.__file__).parent
LAYERS = [
    {"exceptions", "_extras", "_runtime", "_pipelines"},
    {"_core"},
    {"_inputs", "tables"},
    {"_folds", "_learner_weights"},
    {"_base", "_learners", "datasets", "model_selection"},
    {"resampling", "smoothing"},
    {"selection", "matching"},
    {"metrics"},
    {"plots"},
    {"__init__"},
]
REQUIRED = {"joblib", "narwhals", "numpy", "scipy", "sklearn", "threadpoolctl"}


def imports():
    """(module, the module it imports, a name it takes) triples."""
    for path in PACKAGE.rglob("*.py"):
        module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((module, alias.name, "") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), module.rpartition(".")[0]
                )
                yield from ((module, source, alias.name) for alias in node.names)


def test_imports_point_downward():
    depth = {name: i for i, layer in enumerate(LAYERS) for name in layer}
    graph = {}
    for module, source, _ in imports():
        if source.startswith("skselect."):
            graph.setdefault(module, set()).add(source)
            user, used = module.split(".")[1], source.split(".")[1]
            assert user == used or depth[user] > depth[used], (module, source)
    graphlib.TopologicalSorter(graph).prepare()  # raises on a cycle within a subpackage


def test_third_party_imports():
    for module, source, name in imports():
        library = source.split(".")[0]
        if library != "skselect" and library not in sys.stdlib_module_names:
            assert library in ({"numpy", "scipy"} if "._core." in module else REQUIRED), (
                module,
                source,
            )
            assert "._" not in f"{source}.{name}", (module, source, name)
