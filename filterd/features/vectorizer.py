"""The feature vector of Akehurst, Phillips and Withall: indicators, then how often each of the chosen words occurs."""

import string
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from filterd.features.indicators import Indicators
from filterd.mail.findings import create_findings
from filterd.mail.message import Message, fold_text

# The same letters mean something else in a header, so a header's words are told apart by being in capitals.
_WORD_BYTES = string.ascii_letters.encode() + string.digits.encode() + bytes(range(128, 256))
_BODY_TABLE = bytes(byte if byte in _WORD_BYTES else ord(" ") for byte in range(256)).lower()
_HEADER_TABLE = _BODY_TABLE.upper()
_HEADER_CHARACTERS = 200
_HOP_BYTES = 1200
_MAX_WORD_LENGTH = 40
_COUNTED_TAGS = frozenset(("a", "b", "center", "div", "font", "img", "input", "table", "td"))


def count_words(message: Message) -> Counter[bytes]:
    """Runs of letters and digits in the subject, the visible text and the other headers, with disguises undone."""
    text = fold_text(message.subject, create_findings()) + b" " + message.folded
    # The words of a date would only tell when the training mail was collected.
    values = [value[:_HEADER_CHARACTERS] for name, value in message.headers.items() if name not in ("subject", "date")]
    route = b" ".join(message.earlier_hops)[:_HOP_BYTES]
    headers = " ".join((*values, *(message.client or ()))).encode() + b" " + route
    counts = Counter(text.translate(_BODY_TABLE).split())
    counts.update(filter(bytes.isupper, headers.translate(_HEADER_TABLE).split()))
    return counts


def is_word(run: bytes) -> bool:
    text = run.decode(errors="replace")
    return len(text) <= _MAX_WORD_LENGTH and sum(map(str.isalnum, text)) >= 2


def add_paper_indicators(indicators: Indicators, message: Message) -> Indicators:
    """Add those of the paper's indicators that the default model does without."""
    tags = Counter(name for name in message.tags.values() if name in _COUNTED_TAGS)
    return {
        **indicators,
        **{f"TAGS_{name.upper()}": count for name, count in tags.items()},
        "LONGEST_WORD": max(map(len, message.words.split()), default=0),
        "OCTET_STREAMS": message.outline.count("application/octet-stream"),
        "INLINE_IMAGES": sum(kind.startswith("image/") for kind in message.outline),
    }


def scale_counts(counts: NDArray[np.float32], scales: NDArray[np.float32]) -> NDArray[np.float32]:
    """Logarithms keep one long message from outweighing the rest."""
    return np.log1p(np.maximum(counts, 0)) * scales


class Vectorizer:
    def __init__(self, indicators: Sequence[str], words: Sequence[str], scales: NDArray[np.float32]) -> None:
        self.indicators = [str(name) for name in indicators]
        self._words = [word.encode() for word in words]
        self._scales = scales.astype(np.float32).reshape(len(indicators) + len(words))
        # Each feature's kind and name, as an explanation shows them.
        self.features = [("indicator", name) for name in self.indicators]
        self.features += [("headers" if word.isupper() else "words", word.lower().decode()) for word in self._words]

    def transform_message(self, message: Message, indicators: Indicators) -> NDArray[np.float32]:
        get_indicator, counts = add_paper_indicators(indicators, message).get, count_words(message).get
        values = [get_indicator(name, 0) for name in self.indicators] + [counts(word, 0) for word in self._words]
        return scale_counts(np.array(values, np.float32), self._scales)
