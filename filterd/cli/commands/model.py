"""`filterd model`: list, show, activate or roll back models."""

import argparse

import msgspec

from filterd.cli import add_common_arguments
from filterd.cli.arguments import load_settings
from filterd.cli.terminal import format_local_time, print_table
lazy from filterd.cli.model_summary import describe_model
lazy from filterd.common.printable import make_printable
lazy from filterd.feedback.online.updater import refresh_snapshot
lazy from filterd.model import registry
lazy from filterd.model.active import load_active_model, load_model, load_starter_model
lazy from filterd.model.file_format import STARTER_ID
lazy from filterd.model.repository import ModelRepository
lazy from filterd.store import open_model_repository


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    for name, run_action, summary in (
        ("list", _list_models, "list the models, newest first"),
        ("show", _show_model, "show what a model learnt from, and its expected errors"),
        ("activate", _activate_model, "make a model the active one"),
        ("rollback", _roll_back_model, "return to the model that was active before"),
    ):
        action = actions.add_parser(name, help=summary, description=summary.capitalize() + ".")
        action.set_defaults(run_action=run_action)
        add_common_arguments(action)
        if name in ("list", "show"):
            action.add_argument("--json", action="store_true", help="print a JSON object a model")
        if name in ("show", "activate"):
            nargs = "?" if name == "show" else None
            action.add_argument("id", nargs=nargs, metavar="ID", help="a model's id, its start, or `starter`")


def run(arguments: argparse.Namespace) -> None:
    settings = load_settings(arguments)
    arguments.run_action(open_model_repository(settings), arguments)
    if arguments.run_action in (_activate_model, _roll_back_model):
        refresh_snapshot(settings)


def _list_models(repository: ModelRepository, arguments: argparse.Namespace) -> None:
    active = registry.get_active_id(repository)
    rows = [("", "ID", "TRAINED", "ALGORITHM", "SPAM", "HAM", "NOTE")]
    for model_id, metadata in (
        registry.list_metadata(repository) | {STARTER_ID: load_starter_model().metadata}
    ).items():
        marker = "*" if model_id == active else ""
        if arguments.json:
            fields = msgspec.to_builtins(metadata) if metadata else {"id": model_id, "damaged": True}
            print(msgspec.json.encode(fields | {"active": bool(marker)}).decode())
        elif metadata is None:
            rows.append((marker, model_id, "", "", "", "", "damaged"))
        else:
            note = "active" if marker else "worse than the model before it" if metadata.rejection_reason else ""
            counts = (f"{metadata.training.spam:,}", f"{metadata.training.ham:,}")
            rows.append((marker, metadata.id, format_local_time(metadata.created), metadata.algorithm, *counts, note))
    if not arguments.json:
        print_table(rows)


def _show_model(repository: ModelRepository, arguments: argparse.Namespace) -> None:
    metadata = (
        load_model(repository, registry.resolve_model_id(repository, arguments.id))
        if arguments.id
        else load_active_model(repository)
    ).metadata
    if arguments.json:
        print(msgspec.json.encode(metadata).decode())
        return
    lines = [
        *describe_model(metadata),
        f"Trained {format_local_time(metadata.created)}. It tags from confidence {metadata.tag_threshold:.2f}.",
    ]
    if metadata.quarantine_threshold is not None:
        lines.append(f"It quarantines from confidence {metadata.quarantine_threshold:.2f}.")
    lines += (f"Mail root: {root}" for root in metadata.training_config.mail_roots)
    lines += (f"Spam: {path}" for path in metadata.training_config.spam)
    lines += (f"Ham: {path}" for path in metadata.training_config.ham)
    lines += (f"--{name.replace('_', '-')} {value}" for name, value in metadata.training_config.flags.items())
    print(*map(make_printable, lines), sep="\n")


def _activate_model(repository: ModelRepository, arguments: argparse.Namespace) -> None:
    model_id = registry.resolve_model_id(repository, arguments.id)
    registry.activate_model(repository, model_id)
    print(f"Model {model_id} is active.")


def _roll_back_model(repository: ModelRepository, arguments: argparse.Namespace) -> None:
    print(f"Model {registry.roll_back_model(repository)} is active.")
