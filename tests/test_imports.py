"""Imports run one way. Those inside functions count too; those for type checking do not."""

import ast
import sys
from graphlib import TopologicalSorter

from support.manual import ROOT

FILES = {
    ".".join(path.relative_to(top).with_suffix("").parts).removesuffix(".__init__"): path
    for top, package in ((ROOT, "neaw_kernels"), (ROOT / "python", "neaw"))
    for path in (top / package).rglob("*.py")
}


def imported_by(node):
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "imports are absolute"
        names = (f"{node.module}.{alias.name}" for alias in node.names)
        yield from (name if name in FILES else node.module for name in names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported_by(child)


IMPORTS = {module: set(imported_by(ast.parse(path.read_bytes()))) for module, path in FILES.items()}


def test_no_modules_import_each_other_in_a_circle():
    assert set(TopologicalSorter(IMPORTS).static_order()) >= {"neaw.layers", "neaw_kernels.ops"}


def test_no_subpackages_import_each_other_in_a_circle():
    def part(module):
        return ".".join(module.split(".")[:2])

    parts = TopologicalSorter()
    for module, imports in IMPORTS.items():
        parts.add(part(module), *({part(other) for other in imports} - {part(module)}))
    order = list(parts.static_order())
    assert order.index("neaw_kernels.backends") < order.index("neaw.training") < order.index("neaw.cli")


def test_the_kernels_need_only_torch_and_triton():
    allowed = {*sys.stdlib_module_names, "neaw_kernels", "torch", "triton"}
    for module, imports in IMPORTS.items():
        if module.startswith("neaw_kernels"):
            interpreters = {"numpy"} if ".triton" in module else set()  # Triton's interpreter runs on NumPy
            assert {name.partition(".")[0] for name in imports} <= allowed | interpreters, module
