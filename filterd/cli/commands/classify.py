"""`filterd classify`: score messages, changing nothing."""

import argparse
import gc
import os
import sys

import msgspec

from filterd.cli.arguments import load_settings
from filterd.cli.terminal import PATH_HELP, print_warning
lazy from filterd.common.printable import make_printable
lazy from filterd.feedback.corrections import load_corrections
lazy from filterd.model.active import load_active_model
lazy from filterd.pipeline.offline import classify_stored_messages
lazy from filterd.policy.verdict import Verdict
lazy from filterd.sources.files import read_messages
lazy from filterd.store import open_model_repository


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a JSON object a line")
    parser.add_argument("paths", nargs="+", metavar="PATH", help=PATH_HELP)


def run(arguments: argparse.Namespace) -> None:
    gc.disable()  # imports create no garbage
    settings = load_settings(arguments)
    model = load_active_model(open_model_repository(settings))
    corrections = load_corrections(settings, model)
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    format_line = _format_json if arguments.json else _format_text
    mail = read_messages(arguments.paths, print_warning)
    for name, _, verdict in classify_stored_messages(mail, settings, model, corrections):
        sys.stdout.buffer.write(format_line(name, verdict))
    sys.stdout.flush()


def _format_json(name: str, verdict: Verdict) -> bytes:
    assert verdict.scan
    fields = {
        "path": name if name.isascii() else os.fsencode(name).decode(errors="replace"),
        "score": verdict.score,
        "confidence": verdict.scan.confidence,
        "probability": verdict.scan.probability,
        "action": verdict.action,
        "model": verdict.scan.model,
        "tests": verdict.tests,
    }
    return msgspec.json.encode(fields) + b"\n"


def _format_text(name: str, verdict: Verdict) -> bytes:
    return f"{verdict.score:6.1f}  {verdict.action:10}  {make_printable(name)}\n".encode()
