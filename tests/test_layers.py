"""Imports point one way: a package may use only those before it."""

import ast
from pathlib import Path

import nvhcf

LAYERS = [
    *("errors", "arrays", "compiled", "workers", "data", "settings", "metrics"),
    *("sparse", "ranking", "models", "journal", "runtime", "baselines", "evaluation"),
    *("reproduction", "maintenance", "server", "cli", "__main__"),
]


def test_imports_point_one_way():
    root = Path(nvhcf.__file__).parent
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        layer = LAYERS.index(path.relative_to(root).with_suffix("").parts[0])
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "nvhcf":
                used = node.module.split(".")[1] if "." in node.module else "runtime"
                assert LAYERS.index(used) <= layer, f"{path} imports {node.module}"
