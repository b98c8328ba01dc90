"""The search flags that `history` and `quarantine` share."""

import argparse

from filterd.common.errors import FilterdError
lazy from filterd.store.records import SearchFilter
lazy from filterd.store.search import FIELDS, parse_search


def add_search_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("conditions", "WHEN is 2026-01-31, '2026-01-31 14:00', or an age: 12h, 7d.")
    group.add_argument("--recipient", metavar="ADDRESS", help="an address with its plus addresses, or @domain")
    group.add_argument("--sender", metavar="TEXT", help="a whole address, @domain, or part of an address or name")
    group.add_argument("--subject", metavar="TEXT", help="part of the subject")
    group.add_argument("--since", metavar="WHEN")
    group.add_argument("--until", metavar="WHEN")
    return group


def read_search(arguments: argparse.Namespace) -> SearchFilter:
    values = vars(arguments)
    # An unset shell variable must not widen `delete --all --sender "$SENDER"` to everything.
    if blank := [name for name in FIELDS if (text := values.get(name)) is not None and not text.strip()]:
        raise FilterdError(f"{'TEXT' if blank[0] == 'query' else '--' + blank[0].replace('_', '-')} is empty")
    return parse_search(values)


def get_limit(arguments: argparse.Namespace, default: int) -> int | None:
    """The maximum number of results, or None for all."""
    if arguments.limit is not None and arguments.limit < 1:
        raise FilterdError("--limit must be 1 or more")
    limit: int | None = arguments.limit or (None if arguments.json else default)
    return limit
