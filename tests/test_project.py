"""The package's declared dependencies, and the scripts in pipelines/."""

import ast
import importlib.util
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
# Pipelines compare with these, and the dev extra does not install them.
REFERENCE_MODULES = {
    *("compliance_checker", "opendrift", "parcels"),
    *("exponax", "fdsreader", "jax", "torch_cfd"),
}


def parse_requirements(lines):
    requirements = map(Requirement, lines)
    return {canonicalize_name(each.name): each for each in requirements if each.name != "geodino"}


def list_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def test_imported_packages_are_declared():
    optional = [line for name in EXTRAS if name not in ("dev", "docs") for line in EXTRAS[name]]
    declared = set(parse_requirements(PROJECT["dependencies"] + optional))
    modules = {
        name.partition(".")[0]
        for path in ROOT.glob("geodino/**/*.py")
        for name in list_imported_modules(path)
    }
    distributions = packages_distributions()
    undeclared = [
        module
        for module in modules - {"geodino", *sys.stdlib_module_names}
        if declared.isdisjoint(map(canonicalize_name, distributions.get(module, [])))
    ]
    assert undeclared == []


def test_lower_bounds_are_tested_versions():
    pins = parse_requirements((ROOT / "constraints.txt").read_text().splitlines()[1:])
    lines = PROJECT["dependencies"] + [line for extra in EXTRAS.values() for line in extra]
    for name, requirement in parse_requirements(lines).items():
        [pin] = pins[name].specifier
        bounds = [each.version for each in requirement.specifier if each.operator == ">="]
        assert bounds in ([], [pin.version]), name


@pytest.mark.parametrize(
    "path",
    sorted(ROOT.glob("pipelines/**/*.py")),
    ids=lambda path: path.relative_to(ROOT / "pipelines").as_posix(),
)
def test_pipeline_imports(path, monkeypatch):
    """Reference packages are mocked, so that the names from geodino are still checked."""
    for name in list_imported_modules(path):
        if (package := name.partition(".")[0]) in REFERENCE_MODULES:
            monkeypatch.setitem(sys.modules, package, MagicMock())
            monkeypatch.setitem(sys.modules, name, MagicMock())
    monkeypatch.syspath_prepend(path.parent)
    specification = importlib.util.spec_from_file_location("pipeline", path)
    module = importlib.util.module_from_spec(specification)
    monkeypatch.setitem(sys.modules, "pipeline", module)
    specification.loader.exec_module(module)
    assert module.__doc__
