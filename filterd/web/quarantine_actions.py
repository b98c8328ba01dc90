"""Releasing and deleting held mail, for the administrator and for recipients."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from filterd.delivery.outbox import Outbox
from filterd.delivery.relay import RelayError
from filterd.delivery.release import NotHeldError, ReleaseError, ReleaseInProgressError, release_message
from filterd.web.formatting import format_count
from filterd.web.page_request import PageRequest

# Below the usual proxy timeout of 60 s. The response then names what is left.
_REQUEST_SECONDS = 20
_RETRY_SECONDS = 0.1
_DELETE_BATCH_SIZE = 500


@dataclass
class ActionResult:
    done_count: int = 0
    missing_count: int = 0  # no longer held, for another reason than this action
    remaining_count: int = 0  # still held
    errors: list[str] = field(default_factory=list)

    @property
    def is_error(self) -> bool:
        return bool(self.missing_count or self.remaining_count)

    def format_notice(self, verb: str, suffix: str = "") -> str:
        sentences = [f"{verb} {format_count(self.done_count, 'message')}{suffix}."] if self.done_count else []
        if self.missing_count:
            sentences.append(f"No longer held: {format_count(self.missing_count, 'message')}.")
        if self.remaining_count:
            advice = "Try again later." if self.errors else "Repeat the action to continue."
            sentences.append(f"Still held: {format_count(self.remaining_count, 'message')}. {advice}")
        return " ".join(sentences)


def release_messages(
    page: PageRequest, ids: Sequence[str], recipient: str | None, actor: str, learn: bool
) -> ActionResult:
    """A repeated request, as from a double click, waits for the first one and gets the same result."""
    result, deadline = ActionResult(), time.monotonic() + _REQUEST_SECONDS
    with Outbox(page.settings.hostname) as outbox:
        for held_id in itertools.takewhile(lambda _: time.monotonic() < deadline, ids):
            try:
                _release_when_unclaimed(page, outbox, held_id, recipient, actor, learn, deadline)
                result.done_count += 1
            except NotHeldError:
                _count_missing(page, result, held_id, recipient, "released")
            except ReleaseError as error:
                result.errors.append(str(error))
            except RelayError as error:
                result.errors.append(str(error))
                break
    result.remaining_count = len(ids) - result.done_count - result.missing_count
    return result


def delete_messages(page: PageRequest, ids: Sequence[str], recipient: str | None, actor: str) -> ActionResult:
    result, deadline = ActionResult(), time.monotonic() + _REQUEST_SECONDS
    batches = itertools.batched(ids, _DELETE_BATCH_SIZE, strict=False)
    for batch in itertools.takewhile(lambda _: time.monotonic() < deadline, batches):
        deleted_ids = page.store.quarantine.delete_messages(batch, recipient, actor=actor)
        result.done_count += len(deleted_ids)
        for held_id in set(batch) - deleted_ids:
            _count_missing(page, result, held_id, recipient, "deleted")
    result.remaining_count = len(ids) - result.done_count - result.missing_count
    return result


def _release_when_unclaimed(
    page: PageRequest, outbox: Outbox, held_id: str, recipient: str | None, actor: str, learn: bool, deadline: float
) -> None:
    while True:
        try:
            release_message(page.store, outbox, page.settings, held_id, recipient, learn, actor=actor)
            return
        except ReleaseInProgressError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_RETRY_SECONDS)


def _count_missing(page: PageRequest, result: ActionResult, held_id: str, recipient: str | None, status: str) -> None:
    """A message that is not held counts as done if it already has the requested `status`."""
    trace = page.store.history.get_trace(held_id, recipient if recipient and recipient[0] != "@" else None)
    if trace and any(outcome.status == status for outcome in trace.outcomes):
        result.done_count += 1
    else:
        result.missing_count += 1
