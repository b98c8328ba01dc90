"""The step that installs and starts filterd's systemd units."""

import sys
from pathlib import Path

from filterd.installer.steps import Step, format_command, get_shipped_path

STATE_DIRECTORY = Path("/var/lib/filterd")
UNIT_DIRECTORY = Path("/etc/systemd/system")
_SHIPPED_PROGRAM = "/opt/filterd/bin/filterd"
_HIDDEN_DIRECTORIES = ("/home", "/root", "/tmp", "/var/tmp")


def is_systemd_running() -> bool:
    return Path("/run/systemd/system").is_dir()


def find_hidden_directory() -> Path | None:
    """A directory of this installation that the units' ProtectHome or PrivateTmp hides."""
    directories = (Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve(), Path(__file__).resolve().parents[1])
    return next((path for path in directories if any(map(path.is_relative_to, _HIDDEN_DIRECTORIES))), None)


def build_systemd_step(config_path: Path, program: Path, mail_roots: list[str]) -> Step:
    source = get_shipped_path("systemd")
    services = sorted(source.glob("*.service"))
    commands = [
        format_command("install", "-D", "-m", "644", source / "sysusers.conf", "/etc/sysusers.d/filterd.conf"),
        "systemd-sysusers",
        format_command("chgrp", "filterd", config_path),
        format_command("chmod", "640", config_path),
        f"(cd {format_command(source)} && cp -r *.service *.timer filterd-.service.d {UNIT_DIRECTORY})",
    ]
    if str(program) != _SHIPPED_PROGRAM:
        installed = [UNIT_DIRECTORY / service.name for service in services]
        commands.append(format_command("sed", "-i", f"s|{_SHIPPED_PROGRAM}|{program}|", *installed))
    for prefix, name in (("doveadm:", "doveadm.conf"), ("imap", "remote.conf")):
        if any(root.startswith(prefix) for root in mail_roots):
            drop_in = UNIT_DIRECTORY / "filterd-retrain.service.d" / name
            commands.append(format_command("install", "-D", "-m", "644", source / "retrain" / name, drop_in))
    timers = ["filterd-expire.timer", *(["filterd-retrain.timer"] if mail_roots else [])]
    commands += ["systemctl daemon-reload", format_command("systemctl", "enable", "--now", "filterd.service", *timers)]
    return Step("systemd: start filterd and its nightly jobs", commands)
