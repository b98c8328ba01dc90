"""`filterd history`: find messages, and show what happened to each recipient's copy."""

import argparse
import itertools
import json
import sys
from contextlib import closing

from filterd.cli.arguments import load_settings
from filterd.cli.search_arguments import add_search_arguments, get_limit, read_search
from filterd.cli.terminal import format_local_time, print_warning
from filterd.common.action import Action
from filterd.common.errors import FilterdError
lazy from filterd.store import open_store, store_exists
lazy from filterd.store.records import Trace
lazy from filterd.store.tracing import format_trace_json

_DEFAULT_LIMIT = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "query",
        nargs="?",
        metavar="TEXT",
        help="an address, name, subject, Message-ID or queue id, or a pasted header or log line; - for standard input",
    )
    conditions = add_search_arguments(parser)
    conditions.add_argument("--action", choices=[action.value for action in Action])
    parser.add_argument("--json", action="store_true", help="print one JSON object per line")
    parser.add_argument(
        "--limit", type=int, metavar="N", help=f"at most N (default: {_DEFAULT_LIMIT}; all with --json)"
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.query == "-":
        arguments.query = sys.stdin.buffer.read().decode(errors="replace").replace("\r\n", "\n").partition("\n\n")[0]
    settings, search, limit = load_settings(arguments), read_search(arguments), get_limit(arguments, _DEFAULT_LIMIT)
    if not store_exists(settings):
        raise FilterdError(
            f"{settings.state} has no history: no daemon has filtered mail with this --state or --config"
        )
    with closing(open_store(settings)) as store:
        traces = store.history.iterate_traces(search)
        match_count = 0
        for trace in itertools.islice(traces, limit):
            match_count += 1
            print(json.dumps(format_trace_json(trace)) if arguments.json else _format_trace(trace))
        if arguments.json:
            return
        if not match_count:
            print(f"No message matches. The history covers at most {settings.history.days:g} days.")
        elif next(traces, None):
            print_warning(f"more messages match than the {match_count} shown; narrow the search or raise --limit")


def _format_trace(trace: Trace) -> str:
    verdict = trace.verdict
    fields = [("From", f"{verdict.display_name} <{verdict.sender}>".strip())]
    if verdict.envelope_sender not in (None, verdict.sender):
        fields.append(("Envelope from", f"<{verdict.envelope_sender}>"))
    fields += [
        ("Subject", verdict.subject),
        ("Message-ID", verdict.message_id),
        ("Queue id", ", then ".join(filter(None, (verdict.queue_id, verdict.relay_queue_id.replace(" ", " and "))))),
        *(("To", f"{outcome.address}: {outcome.status}") for outcome in trace.outcomes),
    ]
    lines = [f"{format_local_time(verdict.time)}  id={verdict.id}  score={verdict.score:.1f}"]
    lines += [f"  {label + ':':<17} {value}" for label, value in fields if value]
    for event in trace.events:
        scope = f" for {event.recipient}" if event.recipient not in ("", event.actor) else ""
        lines.append(f"  {format_local_time(event.time)}  {_describe_kind(event.kind)}{scope} by {event.actor}")
    return "\n".join([*lines, ""])


def _describe_kind(kind: str) -> str:
    return "report withdrawn" if kind == "withdrawn" else kind.replace("_", " as ")
