"""`filterd quarantine`: look at held mail, and release or delete it."""

import argparse
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import closing

from filterd.cli import add_common_arguments
from filterd.cli.arguments import load_settings
from filterd.cli.search_arguments import add_search_arguments, get_limit, read_search
from filterd.cli.terminal import format_local_time, print_table, print_warning
from filterd.common.errors import FilterdError
from filterd.config.settings import Settings
lazy from filterd.common.printable import make_printable
lazy from filterd.delivery.digest import send_digests
lazy from filterd.delivery.outbox import Outbox
lazy from filterd.delivery.release import NotHeldError, ReleaseError, release_message
lazy from filterd.mail.message import parse_message
lazy from filterd.mail.preview import format_header_lines, format_text_lines
lazy from filterd.store import open_store
lazy from filterd.store.records import ADMINISTRATOR, HeldMessage, SearchFilter, normalize_id
lazy from filterd.store.store import Store
lazy from filterd.store.tracing import format_iso_time

_DEFAULT_LIMIT = 100
type _Handler = Callable[[Store, Settings, argparse.Namespace], int | None]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def add_action(name: str, handler: _Handler, summary: str) -> argparse.ArgumentParser:
        subparser = actions.add_parser(name, help=summary, description=summary.capitalize() + ".")
        add_common_arguments(subparser)
        subparser.set_defaults(handler=handler)
        return subparser

    list_parser = add_action("list", _list_messages, "list held mail, newest first")
    list_parser.add_argument("--json", action="store_true", help="print a JSON object a line")
    list_parser.add_argument(
        "--limit", type=int, metavar="N", help=f"at most N (default: {_DEFAULT_LIMIT}; all with --json)"
    )
    show = add_action("show", _show_message, "show a held message as text")
    show.add_argument("id", metavar="ID")
    show.add_argument("--raw", action="store_true", help="print its exact bytes and nothing else")
    release = add_action("release", _release_messages, "send held mail on, and learn that it is good")
    release.add_argument("--no-learn", action="store_true", help="neither learn from it nor count a false positive")
    delete = add_action("delete", _delete_messages, "delete held mail")
    digest = add_action("digest", _send_digests, "mail each recipient a list of what is newly held for them")
    add_action("expire", _expire_records, "delete what is past its retention time")
    for subparser in (release, delete):
        subparser.add_argument("ids", nargs="*", metavar="ID")
        subparser.add_argument("--all", action="store_true", help="every message that meets the conditions")
    for subparser in (release, digest):
        subparser.add_argument("--relay", metavar="ADDR", help="the next hop (default: the daemon's)")
    for subparser in (list_parser, release, delete):
        _add_conditions(subparser)


def _add_conditions(parser: argparse.ArgumentParser) -> None:
    group = add_search_arguments(parser)
    group.add_argument("--min-score", metavar="N")
    group.add_argument("--max-score", metavar="N")


def run(arguments: argparse.Namespace) -> int | None:
    settings = load_settings(arguments)
    handler: _Handler = arguments.handler
    with closing(open_store(settings)) as store:
        return handler(store, settings, arguments)


def _list_messages(store: Store, _settings: Settings, arguments: argparse.Namespace) -> None:
    limit = get_limit(arguments, _DEFAULT_LIMIT)
    matches = store.quarantine.search_messages(read_search(arguments))
    if arguments.json:
        sys.stdout.writelines(f"{json.dumps(_format_json(held))}\n" for held in itertools.islice(matches, limit))
        return
    rows = []
    for held in itertools.islice(matches, limit):
        verdict, (first, *others) = held.verdict, held.envelope.recipients
        to = make_printable(first.address)[:40] + (f" +{len(others)}" if others else "")
        sender = (verdict.sender or make_printable(held.envelope.sender) or "<>")[:40]
        rows.append(
            [verdict.id, format_local_time(verdict.time), f"{verdict.score:.1f}", sender, to, verdict.subject[:60]]
        )
    if rows:
        print_table([["ID", "HELD", "SCORE", "FROM", "TO", "SUBJECT"], *rows])
    else:
        print("No held mail matches." if store.quarantine.get_totals().messages else "No mail is held.")
    if next(matches, None):
        print_warning("there is more; narrow the search or raise --limit")


def _format_json(held: HeldMessage) -> dict[str, object]:
    verdict = held.verdict
    return {
        "id": verdict.id,
        "time": format_iso_time(verdict.time),
        "sender": held.envelope.sender.decode(errors="backslashreplace"),
        "recipients": [copy.address.decode(errors="backslashreplace") for copy in held.envelope.recipients],
        "from": verdict.sender,
        "subject": verdict.subject,
        "score": verdict.score,
        "size": held.size,
        "tests": verdict.tests,
    }


def _show_message(store: Store, settings: Settings, arguments: argparse.Namespace) -> None:
    held_id = normalize_id(arguments.id)
    if (
        not (held := store.quarantine.get_message(held_id))
        or (raw := store.quarantine.get_raw_message(held_id)) is None
    ):
        raise NotHeldError(held_id)
    if arguments.raw:
        sys.stdout.buffer.write(raw)
        return
    verdict, message = held.verdict, parse_message(raw, settings.trust)
    print_table(
        [
            ["Id", verdict.id],
            ["Held", f"{format_local_time(verdict.time)}, {held.size:,} bytes"],
            ["Score", f"{verdict.score:.1f} {' '.join(verdict.tests)}"],
            ["Sender", f"<{make_printable(held.envelope.sender)}>"],
            *(["Recipient", f"<{make_printable(copy.address)}>"] for copy in held.envelope.recipients),
            ["Subject", verdict.subject],
            *(["Attachment", make_printable(f"{part.name} ({part.content_type})")] for part in message.attachments),
        ]
    )
    print("", *format_header_lines(raw), "", *format_text_lines(message.text), sep="\n")


def _select_ids(store: Store, arguments: argparse.Namespace) -> Iterable[str]:
    search = read_search(arguments)
    if arguments.ids:
        if arguments.all or search != SearchFilter(recipient=search.recipient):
            raise FilterdError("give either ids, or --all with conditions; only --recipient goes with both")
        return dict.fromkeys(map(normalize_id, arguments.ids))
    ids = store.quarantine.find_ids(search)
    if not arguments.all:
        raise FilterdError(f"give ids, or add --all for every held message that matches ({len(ids)} at present)")
    if not ids:
        print("No held mail matches.")
    return ids


def _get_actor() -> str:
    # Commands usually run as filterd's own user, through sudo.
    user = os.environ.get("SUDO_USER") or os.environ.get("USER") or f"uid {os.getuid()}"
    return f"{ADMINISTRATOR} ({user}, command line)"


def _release_messages(store: Store, settings: Settings, arguments: argparse.Namespace) -> int:
    status = 0
    with Outbox(settings.hostname) as outbox:
        for held_id in _select_ids(store, arguments):
            try:
                sent = release_message(
                    store, outbox, settings, held_id, arguments.recipient, not arguments.no_learn, _get_actor()
                )
                print(f"released {held_id} to {', '.join(sent)}")
            except (NotHeldError, ReleaseError) as error:
                print_warning(str(error))
                status = 1
    return status


def _delete_messages(store: Store, _settings: Settings, arguments: argparse.Namespace) -> int:
    status = 0
    ids = list(_select_ids(store, arguments))
    deleted = store.quarantine.delete_messages(ids, arguments.recipient, _get_actor())
    for held_id in ids:
        if held_id in deleted:
            print(f"deleted {held_id}")
        else:
            print_warning(str(NotHeldError(held_id, arguments.recipient)))
            status = 1
    return status


def _send_digests(store: Store, settings: Settings, _arguments: argparse.Namespace) -> int:
    status = digest_count = 0
    with Outbox(settings.hostname) as outbox:
        for recipient, messages, refusal in send_digests(store, outbox, settings):
            digest_count += 1
            if refusal:
                print_warning(f"the next hop refused the digest for {recipient}: {refusal}")
                status = 1
            else:
                print(f"told {recipient} of {messages} held")
    if not digest_count:
        print("Nothing new is held.")
    return status


def _expire_records(store: Store, settings: Settings, _arguments: argparse.Namespace) -> None:
    if days := settings.quarantine.retention_days:
        print(f"Held mail older than {days:g} days: {store.quarantine.expire_messages()} deleted.")
    else:
        print("Held mail is kept, because quarantine.retention_days is not set.")
    print(f"Users' reports older than {settings.reports.user_days:g} days: {store.reports.expire_reports()} deleted.")
    store.reports.reconcile_reports()
    store.history.trim_verdicts()
