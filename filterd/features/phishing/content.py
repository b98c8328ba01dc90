"""Indicators from a message's markup and layout."""

import re
from collections.abc import Mapping

from filterd.features.phishing.hit import Hit
from filterd.features.phishing.obfuscation import is_east_asian_text
from filterd.mail.message import Message

_MAX_PREVIEW_LENGTH = 400  # a newsletter's hidden preview line is shorter than this
_MIN_FOOTER_LENGTH = 120  # a legitimate mailing made of images still says who sent it and how to unsubscribe
_PASSWORD_FIELD = re.compile(r"""<input\s[^>]{0,300}?type=["']?password""", re.IGNORECASE)


def detect_content_indicators(message: Message, indicators: Mapping[str, float]) -> list[Hit]:
    hits = []
    get_value, text_length = indicators.get, len(message.words)
    if get_value("HIDDEN_CHARACTERS", 0) > max(_MAX_PREVIEW_LENGTH, text_length / 2):
        hits.append(Hit("HIDDEN_TEXT", message.hidden_text[:200]))
    accidental_splits = text_length // 300  # word processors split words too, and so do spaced headings
    if max(get_value("WORDS_SPLIT_BY_TAGS", 0) - 9, get_value("WORDS_SPLIT_BY_MARKS", 0) - 3) >= accidental_splits:
        hits.append(Hit("SPLIT_WORDS"))
    # A few of each occur by accident: a typing error, text pasted from a page, a bold heading.
    is_styled = get_value("STYLED_LETTERS", 0) > 20 + text_length / 4 and not is_east_asian_text(message.text)
    if is_styled or get_value("LOOK_ALIKE_LETTERS", 0) >= 3 or get_value("INVISIBLE_CHARACTERS", 0) >= 5:
        hits.append(Hit("TEXT_DISGUISED"))
    if text_length < _MIN_FOOTER_LENGTH and not get_value("ATTACHED_FILE"):
        has_images = message.pictures or get_value("ATTACHED_PICTURE")
        if message.links:
            hits.append(Hit("ONLY_PICTURES" if has_images else "ONLY_LINK", message.links[0].url))
        elif has_images and message.tags and not text_length:
            hits.append(Hit("ONLY_PICTURES"))
    if get_value("HTML_BOGUS_TAGS", 0) >= 5:
        hits.append(Hit("MADE_UP_TAGS"))
    if get_value("HTML_FORM") and any(map(_PASSWORD_FIELD.match, message.tags)):
        hits.append(Hit("PASSWORD_FORM"))
    return hits
