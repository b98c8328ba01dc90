import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

from filterd.cli.arguments import add_listener_arguments, get_config_path, load_daemon_settings
from filterd.common.errors import FilterdError
from filterd.doctor import Finding, report_ok, report_problem
lazy from filterd.doctor import attachments, build, dns, postfix, probes, state


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_listener_arguments(parser)
    parser.add_argument(
        "--postfix", type=Path, metavar="DIR", help="Postfix's configuration directory, if not the default"
    )
    parser.add_argument("--to", default="postmaster", metavar="ADDRESS", help="who gets the test message (postmaster)")


def run(arguments: argparse.Namespace) -> int:
    problem_count = 0
    for finding in _run_checks(arguments):
        print(f"{finding.level:8} {finding.text}" + (f"\n{'':8} Fix: {finding.fix}" if finding.fix else ""), flush=True)
        problem_count += finding.level == "PROBLEM"
    print(f"\n{problem_count} problem(s) found." if problem_count else "\nAll is well.")
    return 1 if problem_count else 0


def _run_checks(arguments: argparse.Namespace) -> Iterator[Finding]:
    try:
        settings = load_daemon_settings(arguments)
    except FilterdError as error:
        yield report_problem(str(error), "correct it, and run this again; `filterd config example` shows every setting")
        return
    path = get_config_path(arguments)
    yield report_ok(f"the settings in {path} are valid" if path else "no configuration file: flags and defaults apply")
    yield from build.check_extensions()
    yield from state.check_model(settings)
    yield from state.check_store(settings)
    yield from attachments.check_attachment_reader()
    yield from dns.check_dns(settings)
    route: list[Finding] = []
    for finding in itertools.chain(probes.check_next_hop(settings), postfix.check_postfix(settings, arguments.postfix)):
        route.append(finding)
        yield finding
    if not any(finding.is_loop for finding in route):
        yield from probes.check_listeners(settings, arguments.to)
