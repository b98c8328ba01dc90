"""filterd as users install it. Only its dependencies are taken from this environment, so nothing is fetched."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from filterd.common.extensions import MODULE_GROUPS, get_extension_path
from testkit.daemon import Daemon
from testkit.programs import ROOT, require_program
from testkit.samples import build_ham, build_spam, write_sample_directories
from testkit.sink import Sink

SOURCES = "hatch_build.py pyproject.toml README.md LICENSE .gitignore filterd models deploy systemd".split()  # noqa: SIM905


def run_command(*command, cwd):
    process = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def copy_extensions(source, skipped_module=None):
    """Reuse the checkout's extensions, which saves a minute. One is found only if its sources arrived unchanged."""
    (source / "filterd/_extensions").mkdir()
    for module in {module for group in MODULE_GROUPS for module in group} - {skipped_module}:
        shutil.copy(get_extension_path(module), source / "filterd/_extensions")


def build_wheel(source):
    run_command(sys.executable, "-m", "build", "--no-isolation", "--sdist", cwd=source)
    shutil.unpack_archive(next(source.glob("dist/*.tar.gz")), source / "unpacked", filter="data")
    unpacked = next(source.glob("unpacked/*"))
    copy_extensions(unpacked, skipped_module="filterd.mail.encoding.lines")
    run_command(sys.executable, "-m", "build", "--no-isolation", "--wheel", cwd=unpacked)
    return next(unpacked.glob("dist/*-cp3*.whl"))


def create_git_repository(source):
    copy_extensions(source)
    for step in (
        ["init"],
        ["add", "."],
        ["add", "--force", "filterd/_extensions"],
        ["commit", "--no-gpg-sign", "-m", "All"],
    ):
        run_command(
            require_program("git"), "-c", "user.name=Test", "-c", "user.email=test@example.org", *step, cwd=source
        )
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [build_wheel, create_git_repository])
def test_installed_outside_the_checkout_it_trains_and_serves(tmp_path, package):
    source, venv_directory = tmp_path / "source", tmp_path / "venv"
    source.mkdir()
    run_command("cp", "-r", *SOURCES, source, cwd=ROOT)
    run_command("rm", "-r", "filterd/_extensions", cwd=source)
    venv.create(venv_directory, symlinks=True)
    # A path in a .pth file is not searched for more of them, so the checkout's editable install is not importable.
    (next(venv_directory.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python, program = venv_directory / "bin/python", venv_directory / "bin/filterd"
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed")
    run_command(python, "-m", "pip", "install", *offline, package(source), cwd=tmp_path)
    shutil.rmtree(source)
    assert run_command(python, "-c", "import filterd; print(filterd.__file__)", cwd=tmp_path).startswith(
        f"{venv_directory}{os.sep}"
    )

    script = "import filterd.mail.html.reader as reader; print(reader.__file__)"
    assert run_command(python, "-c", script, cwd=tmp_path).startswith(str(next(venv_directory.rglob("_extensions"))))

    # `init` reads the mail server's files from the installed package.
    script = "from filterd.installer.steps import get_shipped_path; print(get_shipped_path('.'))"
    bundled = Path(run_command(python, "-c", script, cwd=tmp_path).strip())
    for directory in ("deploy/dovecot", "deploy/postfix", "deploy/sieve", "systemd"):
        run_command("diff", "--recursive", ROOT / directory, bundled / directory, cwd=tmp_path)

    ham_directory, spam_directory = write_sample_directories(tmp_path / "mail")
    state = ("--state", tmp_path / "state")

    def get_model_id():
        return json.loads(
            run_command(program, "classify", "--json", *state, ham_directory / "00000.eml", cwd=tmp_path)
        )["model"]

    starter = get_model_id()
    run_command(program, "train", "--ham", ham_directory, "--spam", spam_directory, *state, cwd=tmp_path)
    trained = get_model_id()
    assert trained != starter
    web = {"password": "a long enough one"}
    with Sink() as sink, Daemon(tmp_path, relay=sink.port, command=(program,), web=web) as daemon:
        assert daemon.send(build_ham(100))[0] == daemon.send(build_spam(100))[0] == 250
        assert daemon.scrape_metrics()["filterd_store_up"] == 1
        assert daemon.get("/login")[0] == 200
    assert [b"X-Spam-Flag: YES" in received.raw for received in sink.messages] == [False, True]
    assert f"model={trained}".encode() in sink.messages[0].raw
