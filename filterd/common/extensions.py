"""Imports the Cython extension of a module in place of its source, if it was built from exactly that source.

An extension's file name contains a hash of its source, so an outdated one is never found. `hatch_build.py` builds them.
"""

import os
import sys
import zlib
from collections.abc import Sequence
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec
from types import ModuleType

# ruff: noqa: PTH118, PTH120, PTH123 (importing pathlib would slow down every command)

# The modules of one group share C types, so they run either all compiled or all interpreted.
MODULE_GROUPS = (
    (
        "filterd.mail.keywords",
        "filterd.mail.whitespace",
        "filterd.mail.headers.fields",
        "filterd.mail.html.styles",
        "filterd.mail.html.tags",
        "filterd.mail.html.tree",
        "filterd.mail.html.matching",
        "filterd.mail.html.stylesheets",
        "filterd.mail.html.visibility",
        "filterd.mail.html.reader",
    ),
    ("filterd.features.indicators",),
    ("filterd.features.ngrams",),
    ("filterd.features.phishing.lures",),
    ("filterd.feedback.online.kernels",),
    ("filterd.listeners.milter.packets",),
    ("filterd.mail.encoding.lines",),
    ("filterd.mail.encoding.transfer",),
    ("filterd.mail.html.attributes",),
    ("filterd.mail.html.entities",),
    ("filterd.mail.mime.parts",),
    ("filterd.mail.text.buffer",),
    ("filterd.mail.text.confusables",),
    ("filterd.mail.text.deobfuscation",),
    ("filterd.mail.text.destinations",),
    ("filterd.model.scorers.kernels",),
)
_SOURCE_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
EXTENSION_DIRECTORY = os.path.join(_SOURCE_ROOT, "filterd", "_extensions")
_INLINED_MODULE = "filterd.common.buffers"
_GROUPS_BY_MODULE = {module: group for group in MODULE_GROUPS for module in group}


def get_source_path(module: str, suffix: str = ".py") -> str:
    return os.path.join(_SOURCE_ROOT, *module.split(".")) + suffix


def get_extension_path(module: str) -> str:
    """Where the extension of the current source of `module` is, if it has been built."""
    declarations = [_hash_file(get_source_path(name, ".pxd")) for name in (*_GROUPS_BY_MODULE[module], _INLINED_MODULE)]
    source_hash, declarations_hash = _hash_file(get_source_path(module)), zlib.crc32(repr(declarations).encode())
    return os.path.join(
        EXTENSION_DIRECTORY, f"{module}-{source_hash:08x}{declarations_hash:08x}{EXTENSION_SUFFIXES[0]}"
    )


def list_interpreted_modules() -> list[str]:
    """The modules that should be compiled, but would run from source."""
    return [module for group in MODULE_GROUPS if not _find_extensions(group) for module in group]


@cache
def _hash_file(path: str) -> int:
    try:
        with open(path, "rb") as file:
            return zlib.crc32(file.read())
    except FileNotFoundError:
        return 0


@cache
def _find_extensions(group: tuple[str, ...]) -> dict[str, str]:
    if os.environ.get("FILTERD_INTERPRETED"):
        return {}
    paths = {module: get_extension_path(module) for module in group}
    return paths if all(map(os.path.exists, paths.values())) else {}


class _ExtensionFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in _GROUPS_BY_MODULE and (extension_path := _find_extensions(_GROUPS_BY_MODULE[name]).get(name)):
            return ModuleSpec(name, ExtensionFileLoader(name, extension_path), origin=extension_path)
        return None


def install_extension_finder() -> None:
    sys.meta_path.insert(0, _ExtensionFinder())
