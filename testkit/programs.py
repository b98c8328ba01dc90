"""Finding the real programs that tests run against."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

FILTERD = str(Path(sysconfig.get_path("scripts")) / "filterd")
ROOT = Path(__file__).parent.parent


def skip_or_fail(reason):
    """Skip the test on a developer's machine; in CI, where everything is installed, fail it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_program(program, root=False):
    if root and os.geteuid() != 0:
        skip_or_fail(f"a private {program} needs root")
    return shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin") or skip_or_fail(f"{program} is not installed")


def run_filterd(*arguments, check=True, stdin=b""):
    """Run the installed command. The result's output is text."""
    process = subprocess.run([FILTERD, *map(str, arguments)], input=stdin, capture_output=True, timeout=300)
    result = subprocess.CompletedProcess(
        process.args, process.returncode, process.stdout.decode(), process.stderr.decode()
    )
    assert not check or result.returncode == 0, result.stderr
    return result
