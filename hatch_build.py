"""Compiles the modules that `filterd.common.extensions` lists. Hatchling runs this for a wheel or an editable install.

Run it directly (`make build`) after editing one of those modules. It compiles only what changed.
"""

import os
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parent
EXTENSIONS = runpy.run_path(str(ROOT / "filterd/common/extensions.py"))
# The checks on indexes and on None stay on, so that a parser bug raises an exception, as it does when interpreted.
DIRECTIVES = "infer_types=True,boundscheck=True,wraparound=True,nonecheck=True,binding=False,auto_pickle=False"


def get_compiler_command() -> list[str]:
    """The command that compiles and links an extension. `CC` and `CFLAGS` override the defaults."""
    default_compiler = sysconfig.get_config_var("CC")
    link_flags = sysconfig.get_config_var("LDSHARED").removeprefix(default_compiler)
    flags = f"{link_flags} -fPIC -O2 -fno-plt -fwrapv -fno-strict-aliasing -DNDEBUG {os.environ.get('CFLAGS', '')}"
    return [*shlex.split(f"{os.environ.get('CC', default_compiler)} {flags}"), f"-I{sysconfig.get_path('include')}"]


def build_extension(module: str) -> Path:
    target = Path(EXTENSIONS["get_extension_path"](module))
    if not target.exists():
        target.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as directory:
            c_source, library = Path(directory, "module.c"), Path(directory, target.name)
            source = Path(EXTENSIONS["get_source_path"](module)).relative_to(ROOT)
            cython = [sys.executable, "-m", "cython", "-I", ".", "-X", DIRECTIVES]
            subprocess.run([*cython, source, "-o", c_source], cwd=ROOT, check=True)
            subprocess.run([*get_compiler_command(), c_source, "-o", library], check=True)
            library.replace(target)
    return target


def build_extensions() -> list[Path]:
    """Without a C compiler or Python's headers this builds nothing. Any other failure is an error."""
    if not (shutil.which(get_compiler_command()[0]) and Path(sysconfig.get_path("include"), "Python.h").exists()):
        print("filterd: no C compiler or no Python.h, so the parsers will run interpreted, and slowly", file=sys.stderr)
        return []
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        return list(pool.map(build_extension, [module for group in EXTENSIONS["MODULE_GROUPS"] for module in group]))


class ExtensionBuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        paths = build_extensions()
        if paths and version != "editable":
            build_data["force_include"] |= {str(path): f"filterd/_extensions/{path.name}" for path in paths}
            build_data |= {"pure_python": False, "infer_tag": True}


if __name__ == "__main__":
    build_extensions()
