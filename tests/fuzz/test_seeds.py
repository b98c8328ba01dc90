"""Keeps the fuzz targets working between runs of the fuzzer."""

import importlib

import pytest

from tests.fuzz import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_passes_on_its_seeds(name):
    target = importlib.import_module(f"tests.fuzz.{name}")
    assert target.SEEDS
    for seed in target.SEEDS:
        target.check_input(seed)
