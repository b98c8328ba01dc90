"""The pipeline's attachment stage: deciding how deeply to read, and reading off the event loop."""

import asyncio
import copy
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from filterd.config.policy import Policy
from filterd.features.indicators import extract_indicators
from filterd.feedback.corrections import Corrections
from filterd.mail.message import Message
from filterd.model.file_format import Model
from filterd.model.scan import score_message
from filterd.signals.attachments.reader import (
    PendingAttachment,
    check_attachments,
    extract_attachments,
    needs_extraction,
)

# Images and document pages are read only if the rest of the message scores within these log-odds of the tag threshold.
_MAX_DISTANCE_BELOW = 12.0
_MAX_DISTANCE_ABOVE = 20.0
# With two threads, one slow attachment does not delay all others.
_THREADS = ThreadPoolExecutor(2, "attachments")


class ExtractionPlan(NamedTuple):
    attachments: list[PendingAttachment]
    is_deep: bool


def plan_extraction(message: Message, model: Model, corrections: Corrections, policy: Policy) -> ExtractionPlan | None:
    """Apply the cheap checks to `message`. Return None if it does not need the subprocess."""
    if not (pending := check_attachments(message)):
        return None
    # An override acts at any score.
    is_deep = any(scope.overrides for scope in policy.list_scopes())
    if not is_deep:
        # Scoring caches features on the message, and the attachments are about to change them.
        preliminary = copy.copy(message)
        scan = score_message(preliminary, extract_indicators(preliminary), model)
        corrections.apply_weights(scan)
        is_deep = -_MAX_DISTANCE_BELOW < scan.confidence - scan.tag_threshold < _MAX_DISTANCE_ABOVE
    return ExtractionPlan(pending, is_deep) if any(needs_extraction(item, is_deep) for item in pending) else None


async def run_extraction(message: Message, plan: ExtractionPlan) -> None:
    await asyncio.get_running_loop().run_in_executor(_THREADS, extract_attachments, message, *plan)
