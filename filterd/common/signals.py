"""Evidence about a message that its bytes alone do not give."""

from msgspec import Struct


class Signals(Struct):
    indicators: dict[str, float] = {}
    evidence: dict[str, str] = {}  # for an explanation: the plain text behind an indicator
    authentication_results: str = ""  # the value of the field to add, if filterd ran the checks itself
    sender_keys: tuple[int, ...] = ()  # the reputations that this message counts for

    def add_indicator(self, name: str, evidence: str, value: float = 1.0) -> None:
        self.indicators[name] = value
        self.evidence[name] = evidence

    def merge_signals(self, other: Signals) -> None:
        self.indicators |= other.indicators
        self.evidence |= other.evidence
        self.authentication_results = self.authentication_results or other.authentication_results
