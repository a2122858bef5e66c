"""Rules that keep the source easy to enter, checked on its syntax trees."""

import ast
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = [ROOT / "longline", ROOT / "benchmarks", *ROOT.glob("[!.]*/longline_*/")]


@pytest.fixture(scope="module")
def modules():
    """Each module's tree, by its dotted name."""
    found = {}
    for package in PACKAGES:
        for path in package.rglob("*.py"):
            parts = path.relative_to(package.parent).with_suffix("").parts
            found[".".join(parts).removesuffix(".__init__")] = ast.parse(path.read_bytes())
    assert {"longline.cli", "longline_crawler.addon", "longline_shared.urls"} <= found.keys()
    return found


def classes_in(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]


def imports_in(tree):
    """Every dotted name that is imported, in a function or for type checking too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_two_classes_share_a_name(modules):
    homes = defaultdict(list)
    for name, tree in modules.items():
        for node in classes_in(tree):
            homes[node.name].append(name)

    assert {name: found for name, found in homes.items() if len(found) > 1} == {}


def test_no_files_import_each_other_in_a_circle(modules):
    graph = {
        name: {path if path in modules else path.rpartition(".")[0] for path in imports_in(tree)}
        for name, tree in modules.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def test_every_module_and_class_has_a_docstring(modules):
    missing = [
        f"{name} {getattr(node, 'name', '')}"
        for name, tree in modules.items()
        for node in (tree, *classes_in(tree))
        if not ast.get_docstring(node)
    ]

    assert missing == []


def test_only_internals_imports_a_private_part_of_scrapy(modules):
    importers = {
        ".".join(name.split(".")[:2])
        for name, tree in modules.items()
        for path in imports_in(tree)
        if name.startswith("longline") and path.startswith("scrapy.") and "._" in path
    }

    assert importers == {"longline_crawler.internals"}
