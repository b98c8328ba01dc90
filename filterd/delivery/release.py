"""Releasing held mail to the next hop, bypassing the filter."""

from filterd.common.errors import FilterdError
from filterd.common.printable import make_printable
from filterd.config.settings import Settings
from filterd.config.socket_address import SocketAddress
from filterd.delivery.outbox import SEND_TIMEOUT_SECONDS, Outbox
from filterd.delivery.relay import RelayError, RelayRefusedError
from filterd.feedback.service import ReportService
from filterd.mail.headers.results import convert_to_crlf, replace_result_headers
from filterd.store import StoreError
from filterd.store.records import ADMINISTRATOR, HeldMessage
lazy from filterd.store.store import Store

# How long a claim blocks other releases of the message. It is longer than any running release.
CLAIM_TIMEOUT_SECONDS = SEND_TIMEOUT_SECONDS + 30


class NotHeldError(FilterdError):
    def __init__(self, held_id: str, recipient: str | None = None) -> None:
        whom = f" for {make_printable(recipient)}" if recipient else ""
        super().__init__(f"no message {make_printable(held_id)} is held{whom}; it may have been released or deleted")


class ReleaseError(FilterdError):
    """The message is still held, for some of its recipients or for all."""


class ReleaseInProgressError(ReleaseError):
    """Another caller has claimed the message."""


def get_next_hop(held: HeldMessage, settings: Settings) -> SocketAddress:
    """The configured next hop or, for a command run without the daemon's flags, the one that the daemon had."""
    return settings.relay or (SocketAddress(held.relay) if held.relay else settings.next_hop)


def release_message(
    store: Store,
    outbox: Outbox,
    settings: Settings,
    held_id: str,
    recipient: str | None = None,
    learn: bool = True,
    actor: str = ADMINISTRATOR,
) -> list[str]:
    """Send the message to its recipients, or to those that `recipient` names, and return their addresses.

    It is then reported as good mail: for the site, or with `recipient` for those who got it.
    A ReleaseError concerns only this message; a RelayError means that others would fail too.
    """
    raw = store.quarantine.get_raw_message(held_id)
    if raw is None or not (claim := store.quarantine.claim_copies(held_id, CLAIM_TIMEOUT_SECONDS, recipient)):
        if store.quarantine.get_message(held_id, recipient):
            raise ReleaseInProgressError(
                f"{held_id} is already being released; if that fails, try again in {CLAIM_TIMEOUT_SECONDS} s"
            )
        raise NotHeldError(held_id, recipient)
    held, positions = claim
    try:
        # A verdict header that the sender forged could have the message filed as junk again.
        refusals = outbox.send_message(
            get_next_hop(held, settings), held.envelope, replace_result_headers(convert_to_crlf(raw), ())
        )
    except RelayError as error:
        store.quarantine.complete_release(held_id, positions, sent=())
        raise (ReleaseError if isinstance(error, RelayRefusedError) else RelayError)(
            f"{held_id} is still held: {error}"
        ) from error
    addresses = [make_printable(copy.address) for copy in held.envelope.recipients]
    sent = [index for index in range(len(positions)) if index not in refusals]
    try:
        store.quarantine.complete_release(held_id, positions, [positions[index] for index in sent], actor)
        if learn and sent:
            users = [addresses[index] for index in sent] if recipient else [None]
            ReportService(store, settings).report_release(held.verdict.identity, raw, users)
    except StoreError as error:
        raise StoreError(f"{held_id} was sent, so do not release it again, but {error}") from error
    if refusals:
        reasons = "; ".join(f"{addresses[index]} ({reply})" for index, reply in refusals.items())
        others = f"was sent to {', '.join(addresses[index] for index in sent)}, but " if sent else ""
        raise ReleaseError(f"{held_id} {others}is still held for those whom the next hop refused: {reasons}")
    return addresses
