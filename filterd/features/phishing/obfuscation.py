"""When the decoder's counts of odd characters mean a disguise."""

import re

from filterd.mail.findings import create_findings
from filterd.mail.text.confusables import normalize_confusables

# Full-width Latin letters are ordinary in Chinese, Japanese and Korean.
_EAST_ASIAN = re.compile("[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af]")
_MIN_STYLED_LETTERS = 4  # a few emoji are styled letters too


def is_east_asian_text(text: str) -> bool:
    return _EAST_ASIAN.search(text, 0, 1000) is not None


def deobfuscate_line(line: str) -> tuple[str, bool]:
    """A name or subject in plain letters, and whether it was disguised."""
    if line.isascii():
        return line, False
    found = create_findings()
    plain = normalize_confusables(line, found)
    styled = found["STYLED_LETTERS"] >= _MIN_STYLED_LETTERS and not is_east_asian_text(line)
    return plain, styled or bool(found["LOOK_ALIKE_LETTERS"] or found["INVISIBLE_CHARACTERS"])
