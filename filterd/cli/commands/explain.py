"""`filterd explain`: why a message got its verdict, and how it was read."""

import argparse
import textwrap
from contextlib import closing

from filterd.cli.arguments import load_settings
from filterd.cli.terminal import format_local_time, print_warning
from filterd.common.errors import FilterdError
from filterd.common.files import path_exists
from filterd.config.settings import Settings
lazy from filterd.common.envelope import Envelope
lazy from filterd.common.printable import make_printable
lazy from filterd.explanation.events import describe_event
lazy from filterd.explanation.obfuscation import find_obfuscated_words
lazy from filterd.explanation.reasons import Reason
lazy from filterd.explanation.recorded import explain_recorded_verdict
lazy from filterd.explanation.verdict import Explanation, explain_verdict
lazy from filterd.feedback.corrections import load_corrections
lazy from filterd.mail.message import Message
lazy from filterd.model.active import load_active_model
lazy from filterd.pipeline.history_record import build_verdict_record
lazy from filterd.pipeline.offline import classify_stored_messages
lazy from filterd.sources.files import read_messages
lazy from filterd.store import open_model_repository, open_store, store_exists
lazy from filterd.store.records import VerdictRecord, is_valid_id, normalize_id

_MAX_TEXT_LENGTH = 1500
_WIDTH = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH|ID", help="a message file, -, or the id from a header or a log line")
    parser.add_argument("--all", action="store_true", help="show the whole text and every contribution")


def run(arguments: argparse.Namespace) -> None:
    settings = load_settings(arguments)
    if is_valid_id(verdict_id := normalize_id(arguments.path)) and not path_exists(arguments.path):
        _explain_id(verdict_id, settings, arguments.all)
        return
    mail, model = read_messages([arguments.path], print_warning), load_active_model(open_model_repository(settings))
    for name, _, verdict in classify_stored_messages(mail, settings, model, load_corrections(settings, model)):
        assert verdict.scan
        record, message = build_verdict_record(verdict, Envelope(b"", ())), verdict.scan.message
        explanation = explain_verdict(record, model, message, arguments.all)
        _print_fields([("Message", name), *_list_fields(record), ("Verdict", explanation.decisions[0])])
        _print_explanation(explanation, message, arguments.all)


def _explain_id(verdict_id: str, settings: Settings, show_all: bool) -> None:
    not_found = FilterdError(f"{verdict_id} is in neither the quarantine nor the history; give the message's file")
    if not store_exists(settings):
        raise not_found
    with closing(open_store(settings)) as store:
        if not (trace := store.history.get_trace(verdict_id)):
            raise not_found
        raw = store.quarantine.get_raw_message(verdict_id)
    repository = open_model_repository(settings)
    explanation, message = explain_recorded_verdict(trace.verdict, raw, settings, repository, None, show_all)
    fields = [("Id", verdict_id), ("Time", format_local_time(trace.verdict.time)), *_list_fields(trace.verdict)]
    fields += [
        ("To", f"{outcome.address}, {outcome.status}. {decision}")
        for outcome, decision in zip(trace.outcomes, explanation.decisions, strict=False)
    ] or [("Verdict", explanation.decisions[0])]
    fields += [("Then", f"{format_local_time(event.time)} {describe_event(event)}") for event in trace.events]
    _print_fields(fields)
    _print_explanation(explanation, message, show_all)
    if not message:
        print("The message was not kept, so these are its recorded reasons. For more, give the message's file.")


def _list_fields(verdict: VerdictRecord) -> list[tuple[str, str]]:
    return [
        ("From", f"{verdict.display_name} <{verdict.sender}>".lstrip()),
        ("Subject", verdict.subject),
        ("Model", f"{verdict.model}, confidence {verdict.confidence:.2f}"),
        ("Tests", ", ".join(verdict.tests) or "none"),
    ]


def _print_explanation(explanation: Explanation, message: Message | None, show_all: bool) -> None:
    print(f"\n{explanation.summary}\n")
    for reason in explanation.reasons:
        _print_reason(f"{reason.points:+.1f}", reason)
    print(f"  {explanation.score:7.1f}  Score")
    if explanation.other_tests:
        print("\nAlso found:")
        for reason in explanation.other_tests:
            _print_reason("", reason)
    if message:
        obfuscated = ", ".join(f"{written} = {decoded}" for written, decoded in find_obfuscated_words(message))
        limit = None if show_all else _MAX_TEXT_LENGTH
        _print_section("Text as read", message.words.decode(errors="replace"), limit)
        _print_section("Hidden text", " ".join(message.hidden_text.split()), limit)
        _print_section("Disguised words", obfuscated, limit)
    if show_all:
        print("\nEvery contribution to the model's confidence, in log-odds:")
        for kind, name, value in sorted(explanation.contributions, key=lambda item: -abs(item.value)):
            print(f"  {value:+8.3f}  {kind:9}  {make_printable(name) or '(as a whole)'}")
    print()


def _print_reason(points: str, reason: Reason) -> None:
    _print_wrapped(f"  {points:>7}  ", reason.sentence + (f" ({reason.test})" if reason.test else ""))
    if reason.evidence:
        _print_wrapped(" " * 13, reason.evidence)


def _print_fields(fields: list[tuple[str, str]]) -> None:
    for name, value in fields:
        _print_wrapped(f"{name + ':':9}", value or "(none)")


def _print_section(title: str, text: str, limit: int | None) -> None:
    if text:
        print(f"\n{title}:")
        _print_wrapped("  ", text[:limit] + (" [cut; --all shows more]" if limit and len(text) > limit else ""))


def _print_wrapped(prefix: str, text: str) -> None:
    wrapper = textwrap.TextWrapper(_WIDTH, prefix, " " * len(prefix), break_long_words=False, break_on_hyphens=False)
    print(wrapper.fill(make_printable(text)))
