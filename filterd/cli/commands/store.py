"""`filterd store`: back up, restore or move everything that filterd keeps."""

import argparse
from pathlib import Path

from filterd.cli import add_common_arguments
from filterd.cli.arguments import load_settings
from filterd.common.errors import FilterdError
lazy from filterd.store import transfer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    backup = actions.add_parser("backup", help="write held mail, history, reports and models to one file")
    restore = actions.add_parser("restore", help="fill the store from a backup")
    move = actions.add_parser("move", help="copy the state directory's store and models into PostgreSQL")
    move.add_argument("url", nargs="?", metavar="URL", help="postgresql://... (default: the `store` setting)")
    for subparser in (backup, restore):
        subparser.add_argument("file", type=Path, metavar="FILE")
    for subparser in (restore, move):
        subparser.add_argument("--replace", action="store_true", help="discard what the destination already has")
    for subparser in (backup, restore, move):
        add_common_arguments(subparser)


def run(arguments: argparse.Namespace) -> None:
    settings = load_settings(arguments)
    if arguments.action == "backup":
        print(f"Backed up to {arguments.file}: {transfer.back_up_store(settings, arguments.file)}.")
    elif arguments.action == "restore":
        row_counts = transfer.restore_store(
            settings, arguments.file, arguments.replace, lambda path: print(f"The damaged store is kept as {path}.")
        )
        print(f"Restored from {arguments.file}: {row_counts}.")
    elif url := arguments.url or settings.store:
        print(f"Copied to PostgreSQL: {transfer.move_store(settings, url, arguments.replace)}.")
        first = "Start" if url == settings.store else "Set `store` to that URL in the configuration, and start"
        print(f"{first} filterd. {settings.state} is unchanged, and no longer needed.")
    else:
        raise FilterdError("give the PostgreSQL URL, or set `store` in the configuration")
