"""Reading the files in systemd/."""

import shlex
import shutil

from testkit.programs import FILTERD, ROOT

UNITS = ROOT / "systemd"
INSTALLED = "/opt/filterd/bin/filterd"


def copy_units(directory):
    """The units, with this environment's filterd in place of the installed one."""
    shutil.copytree(UNITS, directory)
    for unit in directory.glob("*.service"):
        unit.write_text(unit.read_text().replace(INSTALLED, FILTERD))
    return directory


def get_values(unit, key):
    lines = [line.partition("=") for line in (UNITS / unit).read_text().splitlines()]
    return [value for name, _, value in lines if name == key]


def get_commands(unit, key="ExecStart"):
    return [shlex.split(line.replace(INSTALLED, shlex.quote(FILTERD))) for line in get_values(unit, key)]
