"""What a message's page shows: the explanation and, for held mail, a text preview."""

from typing import NamedTuple

from filterd.explanation.recorded import explain_recorded_verdict
from filterd.mail.preview import format_text_lines
from filterd.store.records import Trace
from filterd.web.page_request import PageRequest

_EXCERPT_LENGTH = 2500


class Excerpt(NamedTuple):
    lines: list[str]
    omitted_length: int


def load_message_details(page: PageRequest, trace: Trace, raw: bytes | None) -> dict[str, object]:
    """The template variables for `trace`. `raw` is the message, if the visitor may read it."""
    explanation, message = explain_recorded_verdict(
        trace.verdict, raw, page.settings, page.models, page.dependencies.model
    )
    details: dict[str, object] = {"trace": trace, "verdict": trace.verdict, "explanation": explanation}
    if message:
        limit = None if page.fields.get("full") else _EXCERPT_LENGTH
        details |= {
            "message": message,
            "text": _create_excerpt(message.text, limit),
            "hidden_text": _create_excerpt(message.hidden_text, limit),
        }
    return details


def _create_excerpt(text: str, limit: int | None) -> Excerpt:
    text = "\n".join(format_text_lines(text))
    return Excerpt(text[:limit].splitlines(), len(text) - len(text[:limit]))
