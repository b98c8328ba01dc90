"""SPF (RFC 7208), evaluated by pyspf on the answers of an asynchronous resolver."""

import re
from typing import Any

import spf

from filterd.signals.dns.resolver import DnsUnavailableError, Records, Resolver

# RFC 7208 allows 10 mechanisms that need DNS, and each `mx` can need 10 more lookups. Real policies need far fewer.
_MAX_LOOKUPS = 40
# The sender controls the records, so the CPU time of a check needs limits. pyspf is quadratic in a term's length.
_MAX_EVALUATED_BYTES = 60_000
_OVERLONG_TERM = re.compile(r"(?<![^ ])[^ ]{300}")


class _MissingAnswerError(Exception):
    """The evaluation needs the records of the name and type in `args`."""


class _Answers:
    """The records of one check, which stay the same even if they expire from the cache."""

    def __init__(self, resolver: Resolver) -> None:
        self.records: dict[tuple[str, str], Records] = {}
        self._resolver = resolver
        self._evaluated_bytes = 0

    def get_records(self, name: str, record_type: str) -> Records:
        if (records := self.records.get((name, record_type))) is None:
            if len(self.records) >= _MAX_LOOKUPS:
                raise spf.PermError("too many lookups")
            if (records := self._resolver.get_cached(name, record_type)) is None:
                raise _MissingAnswerError(name, record_type)
            self.records[name, record_type] = records
        if record_type == "TXT":
            records = tuple([record for record in records if record[:6].lower() == "v=spf1"]) or records[:1]
        self._evaluated_bytes += sum(map(len, records))
        if self._evaluated_bytes > _MAX_EVALUATED_BYTES:
            raise spf.PermError("the records are too large")
        if any(record[:6].lower() == "v=spf1" and _OVERLONG_TERM.search(record) for record in records):
            raise spf.PermError("a term is too long")
        return records


class _Query(spf.query):  # type: ignore[misc]
    """pyspf is synchronous. It is stopped at each missing answer and run again, which needs no thread."""

    def __init__(self, client_address: str, sender: str, helo: str, answers: _Answers) -> None:
        super().__init__(client_address, sender, helo)
        self._answers = answers

    def dns(self, name: str, qtype: str, cnames: object = None, ignore_void: bool = False) -> list[Any]:
        records = self._answers.get_records(name.lower().removesuffix("."), qtype)
        if not records and not ignore_void:
            self.void_lookups += 1
            if self.void_lookups > spf.MAX_VOID_LOOKUPS:
                raise spf.PermError("too many void lookups")
        if qtype == "TXT":
            return [[record.encode("latin-1")] for record in records]
        return [(0, record) for record in records] if qtype == "MX" else list(records)

    def get_explanation(self, spec: str) -> None:
        """The `exp=` text is never shown, so it is not looked up."""


async def check_spf(resolver: Resolver, client_address: str, sender: str, helo: str, deadline: float) -> str:
    """Return the RFC 7208 result for the address `sender`."""
    answers = _Answers(resolver)
    try:
        while True:
            try:
                return str(_Query(client_address, sender, helo, answers).check()[0])
            except _MissingAnswerError as missing:
                name, record_type = missing.args
            answers.records[name, record_type] = await resolver.resolve(name, record_type, deadline)
    except DnsUnavailableError:
        return "temperror"
    except Exception:  # pyspf lets assorted errors escape on malformed policies
        return "permerror"
