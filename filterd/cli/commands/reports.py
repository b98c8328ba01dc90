"""`filterd reports`: list reports, withdraw a user's, and show the online learner's state."""

import argparse
import json
from contextlib import closing
from datetime import UTC, datetime

import msgspec

from filterd.cli import add_common_arguments
from filterd.cli.arguments import load_settings
from filterd.cli.search_arguments import get_limit
from filterd.cli.terminal import format_local_time, print_table, print_warning
from filterd.common.errors import FilterdError
from filterd.config.settings import Settings
lazy from filterd.feedback.online.status import get_learner_status
lazy from filterd.feedback.online.updater import refresh_snapshot
lazy from filterd.feedback.service import ReportService
lazy from filterd.store import open_store, store_exists
lazy from filterd.store.records import ADMINISTRATOR, ReportSearch
lazy from filterd.store.search import parse_search
lazy from filterd.store.store import Store

_DEFAULT_LIMIT = 50
_USER_HELP = "a user's address or login name, or `administrator`"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def add_action(name: str, run_action: object, summary: str) -> argparse.ArgumentParser:
        action = actions.add_parser(name, help=summary, description=summary.capitalize() + ".")
        action.set_defaults(run_action=run_action)
        add_common_arguments(action)
        return action

    add = add_action("list", _list_reports, "list the active reports, newest first").add_argument
    add("--user", metavar="ADDRESS", help=_USER_HELP)
    add("--label", choices=("spam", "ham"))
    add("--since", metavar="WHEN", help="2026-01-31, '2026-01-31 14:00', or an age: 12h, 7d")
    add("--limit", type=int, metavar="N", help=f"at most N (default: {_DEFAULT_LIMIT}; all with --json)")
    add("--json", action="store_true", help="print one JSON object per line")

    add = add_action(
        "forget", _forget_reports, "withdraw the reports on some messages, or all of a user's"
    ).add_argument
    add("identities", nargs="*", metavar="MESSAGE", help="as `reports list` prints it")
    add("--user", metavar="ADDRESS", help=f"only the reports of {_USER_HELP}")

    add = add_action("status", _show_status, "show what the online learner has learnt from").add_argument
    add("--json", action="store_true", help="print a JSON object")


def run(arguments: argparse.Namespace) -> None:
    settings = load_settings(arguments)
    if not store_exists(settings):
        raise FilterdError(f"{settings.state} has no store, and so no reports; check --state and --config")
    with closing(open_store(settings)) as store:
        arguments.run_action(store, settings, arguments)


def _list_reports(store: Store, settings: Settings, arguments: argparse.Namespace) -> None:
    user, since = _parse_user(store, settings, arguments.user), parse_search({"since": arguments.since}).since
    search = ReportSearch(user=user, label=arguments.label, since=since)
    reports = store.reports.search_reports(search, get_limit(arguments, _DEFAULT_LIMIT))
    if arguments.json:
        for report in reports:
            timestamp = datetime.fromtimestamp(report.time, UTC).isoformat(timespec="seconds")
            print(json.dumps(msgspec.structs.asdict(report) | {"user": report.user or None, "time": timestamp}))
    elif reports:
        rows = [
            (format_local_time(r.time), r.label, r.user or ADMINISTRATOR, r.identity, r.sender[:40], r.subject[:60])
            for r in reports
        ]
        print_table([("REPORTED", "AS", "BY", "MESSAGE", "FROM", "SUBJECT"), *rows])
        if (match_count := store.reports.count_reports(search)) > len(reports):
            print_warning(f"{match_count:,} reports match; narrow the search or raise --limit")
    else:
        print("No report matches.")


def _forget_reports(store: Store, settings: Settings, arguments: argparse.Namespace) -> None:
    user = _parse_user(store, settings, arguments.user)
    if user is None and not arguments.identities:
        raise FilterdError("say what to withdraw: a MESSAGE from `filterd reports list`, or --user ADDRESS")
    identities = [identity.strip().lower() for identity in arguments.identities]
    if not (report_count := ReportService(store, settings).withdraw_reports(identities or None, user)):
        raise FilterdError("no report matches; `filterd reports list` shows them")
    print(f"{report_count} forgotten")
    refresh_snapshot(settings)


def _show_status(store: Store, settings: Settings, arguments: argparse.Namespace) -> None:
    status = get_learner_status(store)
    if arguments.json:
        print(json.dumps(status._asdict()))
        return
    waiting = f"{status.pending_reports:,}, for {status.lag_seconds:.0f} s" if status.pending_reports else "none"
    traffic = f"{status.traffic_examples:,}" if settings.reports.learn_from_traffic else "off"
    print_table(
        [
            ("Reports:", f"{store.reports.count_reports(ReportSearch()):,}"),
            ("Learnt site-wide:", f"{status.report_examples:,}"),
            ("Waiting to be learnt:", waiting),
            ("Unreported messages sampled:", traffic),
            ("Tag threshold moved by:", f"{status.threshold_offset:+.1f}"),
            ("Enough evidence to quarantine:", "yes" if status.may_quarantine else "not yet"),
            ("Last update:", format_local_time(status.updated) if status.updated else "never"),
        ]
    )


def _parse_user(store: Store, settings: Settings, text: str | None) -> str | None:
    if text is None:
        return None
    return "" if text.lower() == ADMINISTRATOR else ReportService(store, settings).get_reporter(text)
