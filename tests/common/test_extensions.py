import importlib
import os
import pickle
import random
import shutil
import subprocess
import sys

import pytest

from filterd.common.extensions import MODULE_GROUPS, get_extension_path
from filterd.doctor.build import check_extensions
from testkit.programs import ROOT
from tests.fuzz import mutate_input

pytestmark = pytest.mark.skipif("FILTERD_INTERPRETED" in os.environ, reason="FILTERD_INTERPRETED is set")

MODULES = [module for group in MODULE_GROUPS for module in group]
LIST_INTERPRETED = """import filterd.mail.html.reader as reader, filterd.mail.encoding.lines as lines
from filterd.doctor.build import check_extensions
print(reader.__file__[-3:], lines.__file__[-3:], *check_extensions())"""
RUN_TARGETS = """import importlib, pickle, sys
cases = pickle.load(sys.stdin.buffer)
assert importlib.import_module("filterd.mail.html.reader").__file__.endswith(".py")
results = [importlib.import_module(f"tests.fuzz.{name}").check_input(data) for name, data in cases]
pickle.dump(results, sys.stdout.buffer)"""


def run_python(*arguments, cwd=ROOT, stdin=b"", **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=cwd, input=stdin, env=os.environ | environment, stdout=subprocess.PIPE, check=True
    ).stdout


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(ROOT / "filterd", tmp_path / "filterd", ignore=shutil.ignore_patterns("_extensions"))
    shutil.copy(ROOT / "hatch_build.py", tmp_path)
    return tmp_path


def test_every_listed_module_is_compiled():
    assert [importlib.import_module(module).__file__ for module in MODULES] == list(map(get_extension_path, MODULES))
    assert [finding.level for finding in check_extensions()] == ["ok"]


@pytest.mark.parametrize("changed_file", ["tags.py", "tags.pxd"])
def test_an_outdated_extension_is_not_imported(checkout, changed_file):
    (checkout / "filterd/_extensions").symlink_to(ROOT / "filterd/_extensions")
    with (checkout / "filterd/mail/html" / changed_file).open("a") as file:
        file.write("# changed\n")
    output = run_python("-c", LIST_INTERPRETED, cwd=checkout)
    assert output.startswith(b".py .so ")
    assert b"scanning is slow" in output


def test_without_a_compiler_the_build_succeeds_and_the_source_runs(checkout):
    run_python("hatch_build.py", cwd=checkout, CC="missing-compiler")
    assert run_python("-c", LIST_INTERPRETED, cwd=checkout).startswith(b".py .py ")


def test_compiled_and_interpreted_results_are_equal():
    generator, cases, expected = random.Random(0), [], []
    for name in ("decoder", "html_reader", "scoring", "text"):
        target = importlib.import_module(f"tests.fuzz.{name}")
        for data in [*target.SEEDS, *(mutate_input(target.SEEDS, target.WORDS, generator) for _ in range(50))]:
            cases.append((name, data))
            expected.append(target.check_input(data))
    assert pickle.loads(run_python("-c", RUN_TARGETS, stdin=pickle.dumps(cases), FILTERD_INTERPRETED="1")) == expected
