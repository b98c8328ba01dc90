"""The command line. Each module in `commands` has `add_arguments(parser)` and `run(arguments)`."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Container, Sequence
from pathlib import Path

from filterd import __version__
from filterd.common.errors import FilterdError

COMMANDS = {
    "init": "set up filterd for this host's mail server and mail store",
    "train": "build a model from a mail store, or from spam and good mail",
    "classify": "score messages, changing nothing",
    "serve": "filter mail for a mail server",
    "learn": "report a mistake",
    "reports": "list or withdraw reports, and show what they taught",
    "explain": "show why a message got its score",
    "evaluate": "measure accuracy on labelled mail",
    "history": "find messages and show what happened to them",
    "quarantine": "list, show, release or delete held mail",
    "model": "list, show, activate or roll back models",
    "store": "back up, restore or move the store",
    "config": "show the settings in effect",
    "doctor": "check the set-up and say how to fix it",
    "demo": "send sample mail through a throwaway daemon",
    "completion": "print a shell completion script",
}


def add_common_arguments(parser: argparse.ArgumentParser) -> None:
    """Add --state and --config. A subcommand's parser takes them too, so that they may stand anywhere."""
    default = argparse.SUPPRESS
    parser.add_argument("--state", type=Path, default=default, metavar="DIR", help="directory for models and the store")
    parser.add_argument(
        "--config", type=Path, default=default, metavar="FILE", help="YAML settings; flags override them"
    )


def create_parser(loaded_commands: Container[str]) -> argparse.ArgumentParser:
    """Only `loaded_commands` get their arguments, since each needs its module imported."""
    parser = argparse.ArgumentParser(prog="filterd", description="A spam filter that learns from your own mail.")
    parser.add_argument("--version", action="version", version=f"filterd {__version__}")
    add_common_arguments(parser)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        if name in loaded_commands:
            module = importlib.import_module(f"filterd.cli.commands.{name}")
            add_common_arguments(command)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    # Work is spread over processes, so BLAS threads would only cost start-up time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may not be able to encode a name
    argv = sys.argv[1:] if argv is None else argv
    arguments = create_parser(argv).parse_args(argv or ["--help"])
    try:
        return arguments.run(arguments) or 0
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Redirect stdout so that the flush at exit does not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (FilterdError, OSError) as error:
        print(f"filterd: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
