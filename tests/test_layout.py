"""Rules of the layout that import-linter cannot see."""

import ast
import re
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "fedtrail"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def indexes_bytes(node):
    """Whether this slices a record's bytes, or hands them to something that parses them."""

    def is_bytes(value):
        return isinstance(value, ast.Attribute) and value.attr == "raw"

    if isinstance(node, ast.Subscript):
        return is_bytes(node.value)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        parses = node.func.attr in ("unpack", "unpack_from", "iter_unpack", "from_bytes")
        return is_bytes(node.func.value) or (parses and any(map(is_bytes, node.args)))
    return False


def test_only_the_protocol_reads_a_records_bytes():
    files = {
        path.relative_to(SOURCE).parts[0]
        for path in SOURCE.rglob("*.py")
        if any(map(indexes_bytes, ast.walk(ast.parse(path.read_text()))))
    }
    assert files == {"protocol"}


def test_no_test_imports_an_experiment():
    imports = re.compile(r"(?m)^\s*(from|import) experiments\b")
    assert [p.name for p in (ROOT / "tests").rglob("*.py") if imports.search(p.read_text())] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_name_in_the_docs_imports(page):
    for name in set(re.findall(r"`fedtrail((?:\.\w+)+)[`(]", page.read_text())):
        found = import_module("fedtrail")
        if name not in (".rules", ".jobs", ".commands"):  # These are entry-point groups.
            for part in name.split(".")[1:]:
                found = getattr(found, part, None) or import_module(f"{found.__name__}.{part}")


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md", "docs/glossary.md"])
def test_every_file_that_a_newcomer_is_sent_to_exists(page):
    named = re.findall(r"`((?:\w+/)+\w+\.py)`", (ROOT / page).read_text())
    assert [
        path for path in named if not ((SOURCE / path).exists() or (ROOT / path).exists())
    ] == []
