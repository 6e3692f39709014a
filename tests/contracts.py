"""An import-linter contract that keeps other libraries' private names inside `compat/`.

The built-in contracts see an external package only as a whole, so this one reads the source.
"""

import ast
import re
from pathlib import Path

from importlinter import Contract, ContractCheck, output

SOURCE = Path(__file__).parents[1] / "src" / "breakeven"
PRIVATE_IMPORT = re.compile(r"(sklearn|numba|dask|distributed)\b.*\._(?!_)|numba\.core\b")
NAMED_TUPLE_METHODS = {"_asdict", "_fields", "_make", "_replace", "_field_defaults"}


def private_uses(source):
    """Yield each private import, and each private attribute that the package does not define."""
    paths = [path for path in sorted(source.rglob("*.py")) if path.parent.name != "compat"]
    nodes = [(path, node) for path in paths for node in ast.walk(ast.parse(path.read_text()))]
    defined = NAMED_TUPLE_METHODS | {_defined_name(node) for _, node in nodes}
    for path, node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = filter(PRIVATE_IMPORT.match, (prefix + alias.name for alias in node.names))
        elif isinstance(node, ast.Attribute) and re.match("_(?!_)", node.attr):
            names = {node.attr} - defined
        else:
            continue
        yield from (f"{path.relative_to(source)}:{node.lineno}: {name}" for name in names)


def _defined_name(node):
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.Name(id=name, ctx=ast.Store()) | ast.Attribute(attr=name, ctx=ast.Store()):
            return name
    return None


class PrivateNames(Contract):
    def check(self, graph, verbose):
        uses = list(private_uses(SOURCE))
        return ContractCheck(kept=not uses, metadata={"uses": uses})

    def render_broken_contract(self, check):
        for use in check.metadata["uses"]:
            output.print_error(use)
