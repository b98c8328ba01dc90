"""`filterd learn`: report mistakes."""

import argparse
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from filterd.cli.arguments import load_settings
from filterd.cli.terminal import PATH_HELP, print_warning
from filterd.common.errors import FilterdError
from filterd.config.settings import Settings
lazy from filterd.feedback.online.updater import refresh_snapshot
lazy from filterd.feedback.service import ReportService
lazy from filterd.sources.files import read_messages
lazy from filterd.sources.forwarded import extract_attached_messages
lazy from filterd.sources.mailboxes import Role
lazy from filterd.sources.selection import read_messages_to_learn
lazy from filterd.store import open_store
lazy from filterd.store.records import Label


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, help_text in (("spam", "this is spam"), ("ham", "this is good mail"), ("forget", "withdraw the reports")):
        parser.add_argument(f"--{name}", action="extend", nargs="+", default=[], metavar="PATH", help=help_text)
    parser.add_argument("--user", metavar="ADDRESS", help="report for this recipient alone, not for the whole site")
    parser.epilog = f"PATH is {PATH_HELP}."


def run(arguments: argparse.Namespace) -> int:
    paths: dict[Label | None, list[str]] = {None: arguments.forget, "spam": arguments.spam, "ham": arguments.ham}
    if not any(paths.values()):
        raise FilterdError("say what to learn: --spam PATH, --ham PATH or --forget PATH")
    settings = load_settings(arguments)
    status = 0
    with closing(open_store(settings)) as store:
        for label in [label for label in paths if paths[label]]:
            raws = _read_raw_messages(paths[label], label, settings)
            changed = Counter(ReportService(store, settings).submit_reports(raws, label, arguments.user))
            if not changed:
                print_warning(f"found no messages in {', '.join(paths[label])}")
                status = 1
            elif label:
                print(f"{changed[True]} learnt as {label}, {changed[False]} already known")
            else:
                print(f"{changed[True]} forgotten, {changed[False]} had no report")
    refresh_snapshot(settings)
    return status


def _read_raw_messages(paths: list[str], label: Label | None, settings: Settings) -> Iterator[bytes]:
    if label:
        stored = read_messages_to_learn(paths, Role(label), settings.trust, print_warning)
        messages = ((message.name, message.raw) for message in stored)
    else:
        # The report may be on the message itself or on one that it forwards.
        outer = read_messages(paths, print_warning)
        messages = ((name, each) for name, raw in outer for each in (raw, *extract_attached_messages(raw)))
    for name, raw in messages:
        if raw.strip():
            yield raw
        else:
            print_warning(f"{name} is empty")
