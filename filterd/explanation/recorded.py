"""Explaining a verdict from the history or the quarantine."""

from filterd.common.errors import FilterdError
from filterd.config.settings import Settings
from filterd.explanation.verdict import Explanation, explain_verdict
from filterd.mail.message import Message, parse_message
from filterd.model.active import load_active_model, load_model
from filterd.model.file_format import Model
from filterd.model.repository import ModelRepository
from filterd.signals.attachments.reader import read_attachments
from filterd.store.records import VerdictRecord


def explain_recorded_verdict(
    verdict: VerdictRecord,
    raw: bytes | None,
    settings: Settings,
    repository: ModelRepository,
    active_model: Model | None,
    list_all: bool = False,
) -> tuple[Explanation, Message | None]:
    """Use the model that gave `verdict` or, if that has been deleted, the active one. Also return `raw`, parsed."""
    try:
        model = (
            active_model if active_model and active_model.id == verdict.model else load_model(repository, verdict.model)
        )
    except FilterdError:
        model = active_model or load_active_model(repository)
    message = None if raw is None else read_attachments(parse_message(raw, settings.trust))
    return explain_verdict(verdict, model, message, list_all), message
