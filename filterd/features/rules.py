"""Rios and Zha's rule features. An administrator says what to look for, and training learns what it is worth."""

import graphlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec

from filterd.features.indicators import Indicators, extract_indicators
from filterd.features.meta_rules import MetaRule
from filterd.features.patterns import PatternSet, check_pattern
from filterd.mail.findings import create_findings
from filterd.mail.headers.fields import ALLOWLIST
from filterd.mail.message import Message, fold_text
from filterd.mail.text.confusables import normalize_confusables

RULE_PREFIX = "rule:"  # of a rule's indicator
HELPER_PREFIX = "__"  # starts the name of a rule that only serves meta rules
MAX_SET_SIZE = 100_000  # in RE2's instructions: about 2,000 ordinary rules
_HEADERS = sorted({*ALLOWLIST, "received"})
_KINDS = ("header", "body", "raw_body", "uri", "meta")
_HEADER_BYTES = 4_000
_TEXT_BYTES = 32_000
_PATTERN_TOKEN = re.compile(r"\\Q.*?(?:\\E|$)|\\.|(?P<set>\[\^?\]?(?>\[:\w+:\]|\\.|[^\]])*+\])|(?P<letter>[^\0-\x7f])")
_NON_ASCII_OUTSIDE_RANGE = re.compile(r"(?<![^\[]-)[^\0-\x7f](?!-[^\]])")
_DELIMITED_PATTERN = re.compile(r"/.+/([imsx]*)", re.DOTALL)


class Rule(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    header: str | None = None
    pattern: str | None = None  # for the header; without one, the rule asks whether the header is there
    body: str | None = None
    raw_body: str | None = None
    uri: str | None = None
    meta: str | None = None
    description: str = ""

    def __post_init__(self) -> None:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError(f"give exactly one of {', '.join(_KINDS)}; quote a pattern that starts with # or !")
        if self.pattern is not None and self.header is None:
            raise ValueError(
                "`pattern` goes with `header`; other rules take their pattern directly, as in `body: free`"
            )
        if self.meta is not None:
            MetaRule(self.meta)
            return
        if self.header is not None and self.target.removeprefix("header:") not in _HEADERS:
            raise ValueError(
                f"filterd does not read the header {self.header!r}, since stored mail and arriving mail can differ "
                f"in it; rules can read {', '.join(_HEADERS)}"
            )
        if not self.regex and self.header is None:
            raise ValueError("the pattern is empty")
        if any(character < " " for character in self.regex):
            raise ValueError(
                r"the pattern has a control character; write it in 'single quotes', which keep \b as typed"
            )
        if (delimited := _DELIMITED_PATTERN.fullmatch(self.regex)) and (delimited[1] or self.uri is None):
            raise ValueError("write the pattern without /slashes/; if it really starts with one, write [/]")
        check_pattern(self.regex)

    @property
    def target(self) -> str:
        if self.header is not None:
            return "header:" + self.header.strip(" :").lower()
        return next(kind for kind in _KINDS if getattr(self, kind) is not None)

    @property
    def regex(self) -> str:
        regex = (self.pattern or self.body or self.raw_body or self.uri or "").strip("\r\n")
        # Visible text is read without its accents, so `für` has to find `fur`.
        return _PATTERN_TOKEN.sub(_normalize_token, unicodedata.normalize("NFC", regex)) if self.body else regex


def _normalize_token(token: re.Match[str]) -> str:
    def normalize_character(character: re.Match[str]) -> str:
        is_foreign = character[0].isalpha() and "LATIN" not in unicodedata.name(character[0], "")
        return re.escape(("" if is_foreign else normalize_confusables(character[0], create_findings())) or character[0])

    if token["set"]:
        return _NON_ASCII_OUTSIDE_RANGE.sub(normalize_character, token[0])
    return f"(?:{normalize_character(token)})" if token["letter"] else token[0]


class RuleError(ValueError):
    def __init__(self, name: str, problem: str) -> None:
        super().__init__(problem)
        self.name = name


class RuleSet:
    """Compiled rules. A name in a meta rule that is not a rule's is an indicator's. Threads may share this."""

    def __init__(self, definitions: Mapping[str, Rule]) -> None:
        self.definitions = {str(name): rule for name, rule in definitions.items()}
        metas: dict[str, MetaRule] = {}
        by_target: defaultdict[str, dict[str, str]] = defaultdict(dict)
        size = 0
        for name, rule in self.definitions.items():
            if rule.meta is not None:
                metas[name] = MetaRule(rule.meta)
            else:
                by_target[rule.target][name] = rule.regex
            size += len(rule.meta) if rule.meta else check_pattern(rule.regex)
            if size > MAX_SET_SIZE:
                raise RuleError(name, f"the rules up to here exceed {MAX_SET_SIZE} instructions; keep fewer")
        self._patterns = {target: PatternSet(patterns) for target, patterns in by_target.items()}
        try:
            order = graphlib.TopologicalSorter({name: meta.names for name, meta in metas.items()}).static_order()
            self._metas = [(name, metas[name].evaluate) for name in order if name in metas]
        except graphlib.CycleError as error:
            raise RuleError(error.args[1][0], f"it depends on itself: {' < '.join(error.args[1])}") from None
        self._indicator_names = {name for meta in metas.values() for name in meta.names} - set(self.definitions)

    @classmethod
    def from_json(cls, definitions: Any) -> RuleSet:
        return cls(msgspec.convert(definitions, dict[str, Rule]))

    def to_json(self) -> Any:
        return msgspec.to_builtins(self.definitions)

    def __reduce__(self) -> tuple[Any, ...]:
        return RuleSet, (self.definitions,)

    def find_hits(self, message: Message, indicators: Indicators) -> set[str]:
        """Return the names of the rules that match, helpers included."""
        present_indicators = set(filter(indicators.get, self._indicator_names))
        hits = set(present_indicators)
        for target, patterns in self._patterns.items():
            for text in _get_target_texts(message, target):
                hits.update(patterns.find_matches(text))
        for name, evaluate in self._metas:
            if evaluate(hits):
                hits.add(name)
        return hits - present_indicators

    def add_rule_indicators(self, indicators: Indicators, message: Message) -> Indicators:
        hits = sorted(self.find_hits(message, indicators))
        return indicators | {RULE_PREFIX + name: 1.0 for name in hits if not name.startswith(HELPER_PREFIX)}

    def extract_indicators(self, message: Message) -> Indicators:
        return self.add_rule_indicators(extract_indicators(message), message)


def _get_target_texts(message: Message, target: str) -> list[bytes]:
    """Return the texts that rules for `target` search. A match never spans two texts."""
    if target == "body":
        subject = normalize_confusables(message.subject, create_findings()).encode()
        written = subject + b"\n" + message.words
        deobfuscated = fold_text(message.subject, create_findings()) + b"\n" + message.folded
        return [written] if deobfuscated == written.lower() else [written, deobfuscated]
    if target == "raw_body":
        return [message.raw_text[:_TEXT_BYTES].encode()[:_TEXT_BYTES]]
    if target == "uri":
        return _limit_texts(_TEXT_BYTES, [link.url.encode() for link in (*message.links, *message.pictures)])
    if target == "header:received":
        border = (
            [f"from {client.helo} ({client.name} [{client.address}])".encode()] if (client := message.client) else []
        )
        return _limit_texts(_HEADER_BYTES, border + [b" ".join(hop.split()) for hop in message.earlier_hops])
    value = message.headers.get(target.removeprefix("header:"))
    return [] if value is None else [value.encode()[:_HEADER_BYTES]]


def _limit_texts(remaining_bytes: int, texts: list[bytes]) -> list[bytes]:
    return [text for text in texts if (remaining_bytes := remaining_bytes - len(text)) >= 0]
