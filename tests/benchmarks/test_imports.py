"""The benchmarks are too slow to run here, and mypy does not check them."""

import importlib
import pkgutil

import pytest

import benchmarks

MODULES = [module.name for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")]


@pytest.mark.parametrize("name", MODULES)
def test_every_name_that_a_benchmark_imports_exists(name):
    assert importlib.import_module(name).__doc__
