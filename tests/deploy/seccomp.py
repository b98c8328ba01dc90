"""`python seccomp.py UNIT_FILE COMMAND...` runs COMMAND under the seccomp filters of that systemd unit."""

import ctypes
import errno
import mmap
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

ACTION_ALLOW, ACTION_ERRNO = 0x7FFF0000, 0x00050000
OPERATOR_EQUAL, OPERATOR_MASKED_EQUAL = 4, 7


class ArgumentComparison(ctypes.Structure):
    _fields_ = [("index", ctypes.c_uint), ("operator", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64)]


def get_allowed_system_calls(unit_text):
    listing = subprocess.check_output(["systemd-analyze", "syscall-filter"], text=True, stderr=subprocess.DEVNULL)
    groups = {
        name: re.findall(r"(?m)^ +(@?[\w-]+)$", members)
        for name, members in re.findall(r"(?m)^(@[\w-]+)\n((?: +.*\n)+)", listing)
    }

    def expand_names(names):
        return {call for name in names for call in (expand_names(groups[name]) if name in groups else [name])}

    allowed = set()
    for line in re.findall(r"(?m)^SystemCallFilter=(.*)", unit_text):
        calls = expand_names(line.removeprefix("~").split())
        allowed = allowed - calls if line.startswith("~") else allowed | calls
    return allowed


def load_filter(default_action, rule_action, rules):
    """Each rule is a system call's name, followed by comparisons of its arguments."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(default_action))
    for name, *comparisons in rules:
        if (number := library.seccomp_syscall_resolve_name(name.encode())) >= 0:
            array = (ArgumentComparison * len(comparisons))(*comparisons)
            assert library.seccomp_rule_add_array(context, rule_action, number, len(array), array) == 0, name
    assert library.seccomp_load(context) == 0


def apply_sandbox(unit_text):
    allowed_calls = get_allowed_system_calls(unit_text)
    families = {getattr(socket, name) for name in re.search(r"RestrictAddressFamilies=(.*)", unit_text)[1].split()}
    rules = [("socket", (0, OPERATOR_EQUAL, family, 0)) for family in range(64) if family not in families]
    load_filter(ACTION_ALLOW, ACTION_ERRNO | errno.EAFNOSUPPORT, rules)
    if "MemoryDenyWriteExecute=yes" in unit_text:
        write_execute = mmap.PROT_WRITE | mmap.PROT_EXEC
        rules = [("mmap", (2, OPERATOR_MASKED_EQUAL, write_execute, write_execute))]
        for name in ("mprotect", "pkey_mprotect"):
            rules.append((name, (2, OPERATOR_MASKED_EQUAL, mmap.PROT_EXEC, mmap.PROT_EXEC)))
        load_filter(ACTION_ALLOW, ACTION_ERRNO | errno.EPERM, rules)
    load_filter(ACTION_ERRNO | errno.EPERM, ACTION_ALLOW, [(name,) for name in allowed_calls])


if __name__ == "__main__":
    apply_sandbox(Path(sys.argv[1]).read_text())
    os.execv(sys.argv[2], sys.argv[2:])
