"""`filterd completion`: print a shell completion script."""

import argparse

import shtab

from filterd.cli import COMMANDS, create_parser

_COMPLETIONS = {"DIR": shtab.DIRECTORY, **dict.fromkeys(("FILE", "PATH", "PATH|ID", "ROOT"), shtab.FILE)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"))
    parser.epilog = "For example: filterd completion bash > /usr/share/bash-completion/completions/filterd"


def run(arguments: argparse.Namespace) -> None:
    parser = create_parser(COMMANDS)
    _add_path_completions(parser)
    print(shtab.complete(parser, arguments.shell))


def _add_path_completions(parser: argparse.ArgumentParser) -> None:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for subparser in action.choices.values():
                _add_path_completions(subparser)
        elif completion := _COMPLETIONS.get(str(action.metavar)):
            action.complete = completion  # type: ignore[attr-defined]
