"""Arguments and settings that several commands share."""

import argparse
import os
from pathlib import Path
from typing import Any

from filterd.cli.terminal import PATH_HELP
from filterd.common.errors import FilterdError
from filterd.common.files import path_exists
from filterd.config import schema
from filterd.config.settings import DEFAULT_RELAY, DEFAULT_SMTP, Settings
lazy from filterd.config.yaml_file import read_yaml
lazy from filterd.policy.overrides import reject_misspelt_overrides

SITE_CONFIG_PATH = Path("/etc/filterd/filterd.yaml")


def get_config_path(arguments: argparse.Namespace) -> Path | None:
    if path := getattr(arguments, "config", None) or os.environ.get("FILTERD_CONFIG"):
        return Path(path)
    return SITE_CONFIG_PATH if path_exists(SITE_CONFIG_PATH) else None


def load_settings(arguments: argparse.Namespace, **overrides: Any) -> Settings:
    """The configuration file's settings, overridden by every flag that is named like one."""
    flags = dict(overrides)
    for name, field in schema.get_fields(Settings).items():
        if (value := getattr(arguments, name, None)) is not None:
            try:
                flags[name] = schema.parse_value(str(value), field.annotation)
            except ValueError as error:
                raise FilterdError(f"--{name.replace('_', '-')}: {error}") from None
    if path := get_config_path(arguments):
        settings = read_yaml(path, Settings, flags)
        if any(scope.overrides for scope in settings.policy.list_scopes()):
            reject_misspelt_overrides(settings.policy)
        return settings
    try:
        return Settings(**flags)
    except ValueError as error:
        raise FilterdError(str(error)) from None


def add_labelled_arguments(parser: argparse.ArgumentParser) -> None:
    for flag, help_text in (("--spam", f"{PATH_HELP}; repeat for more"), ("--ham", "the same, for good mail")):
        parser.add_argument(flag, action="extend", nargs="+", default=[], metavar="PATH", help=help_text)


def check_stdin_once(paths: list[str]) -> None:
    if paths.count("-") > 1:
        raise FilterdError("standard input (-) can be read only once")


def add_listener_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--smtp", metavar="ADDR", help=f"listen as an SMTP proxy (default: {DEFAULT_SMTP})")
    parser.add_argument("--smtp-outbound", metavar="ADDR", help="listen for your users' outgoing mail")
    parser.add_argument("--relay", metavar="ADDR", help=f"the next hop (default: {DEFAULT_RELAY})")
    parser.add_argument("--milter", metavar="ADDR", help="listen as a milter")
    parser.add_argument("--spamd", metavar="ADDR", help="listen as SpamAssassin's spamd")
    parser.add_argument("--http", metavar="ADDR", help="serve metrics, health checks and the web page")
    parser.add_argument("--workers", metavar="N", help="processes that scan mail (default: 1)")
    parser.epilog = "ADDR is host:port or unix:path. A port alone is on loopback."


def load_daemon_settings(arguments: argparse.Namespace) -> Settings:
    """The settings that `serve` runs with: the SMTP proxy is on unless another mail listener is."""
    settings = load_settings(arguments)
    if settings.smtp or settings.milter or settings.spamd:
        return settings
    return load_settings(arguments, smtp=DEFAULT_SMTP)
