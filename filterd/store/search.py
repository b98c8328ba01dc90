"""Parsing search conditions from command-line flags and web forms."""

import math
import re
import time
from collections.abc import Mapping
from datetime import datetime, timedelta

from filterd.common.action import Action
from filterd.common.errors import FilterdError
from filterd.common.printable import make_printable
from filterd.store.records import SECONDS_PER_DAY, SearchFilter

FIELDS = SearchFilter.__struct_fields__

_AGE = re.compile(r"(\d{1,6}) ?([mhdw])", re.IGNORECASE)
_SECONDS_PER_UNIT = {"m": 60, "h": 3600, "d": SECONDS_PER_DAY, "w": 7 * SECONDS_PER_DAY}


class SearchError(FilterdError):
    pass


def parse_search(values: Mapping[str, str | None]) -> SearchFilter:
    """`values` has any of FIELDS. A blank value sets no condition."""
    texts = {name: text for name in FIELDS if (text := (values.get(name) or "").strip())}
    if (action := texts.get("action")) and action not in Action:
        raise SearchError(f"'{make_printable(action)}' is not an action; write one of {', '.join(Action)}")
    return SearchFilter(
        query=texts.get("query"),
        action=action,
        recipient=texts.get("recipient"),
        sender=texts.get("sender"),
        subject=texts.get("subject"),
        since=_parse_time(texts["since"], end_of_day=False) if "since" in texts else None,
        until=_parse_time(texts["until"], end_of_day=True) if "until" in texts else None,
        min_score=_parse_score(texts["min_score"]) if "min_score" in texts else None,
        max_score=_parse_score(texts["max_score"]) if "max_score" in texts else None,
    )


def _parse_time(text: str, end_of_day: bool) -> float:
    if age := _AGE.fullmatch(text):
        return time.time() - int(age[1]) * _SECONDS_PER_UNIT[age[2].lower()]
    try:
        is_whole_day = len(text) <= len("2026-01-31")
        return (datetime.fromisoformat(text) + timedelta(days=end_of_day and is_whole_day)).timestamp()
    except ValueError, OverflowError:
        raise SearchError(
            f"'{make_printable(text)}' is not a time; write 2026-01-31, '2026-01-31 14:00', or an age such as 12h or 7d"
        ) from None


def _parse_score(text: str) -> float:
    try:
        if math.isfinite(score := float(text)):
            return score
    except ValueError:
        pass
    raise SearchError(f"'{make_printable(text)}' is not a score; write a number such as 7.5")
