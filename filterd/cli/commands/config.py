import argparse

from filterd.cli import add_common_arguments
from filterd.cli.arguments import add_listener_arguments, get_config_path, load_daemon_settings
from filterd.config import render


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    add_listener_arguments(actions.add_parser("show", help="check the file, and print what `serve` would run with"))
    actions.add_parser("example", help="print a commented file with every setting")
    actions.add_parser("reference", help="print every setting as Markdown tables")
    for action in actions.choices.values():
        add_common_arguments(action)


def run(arguments: argparse.Namespace) -> None:
    if arguments.action == "show":
        text = render.render_effective_settings(load_daemon_settings(arguments))
        print(f"# Configuration file: {get_config_path(arguments) or 'none'}\n{text}", end="")
    else:
        print(render.render_example() if arguments.action == "example" else render.render_reference(), end="")
