"""The result of one phishing check."""

from msgspec import Struct


class Hit(Struct, frozen=True, gc=False):
    name: str  # the indicator
    evidence: str = ""  # the link, address or phrases that caused it
    # From 0 to 1. A mitigating fact that the sender controls, such as a List-Post header, lowers it but never to 0.
    strength: float = 1.0


def weaken_hits(hits: list[Hit], factor: float) -> list[Hit]:
    return hits if factor == 1 else [Hit(hit.name, hit.evidence, hit.strength * factor) for hit in hits]
