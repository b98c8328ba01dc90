"""The site's policy: score thresholds, per-recipient overrides, and the allow and block lists."""

import math
import re
from typing import Annotated, Literal, cast

from msgspec import Meta, Struct, field
from msgspec.structs import force_setattr

from filterd.common.addresses import normalize_address
from filterd.config.list_entries import AddressPattern, ListEntry, MailboxAddress, TestName, is_network_entry
from filterd.config.schema import SettingError

Threshold = Annotated[float, Meta(gt=0)] | Literal["certain", "never"]
OverrideAction = Literal["tag", "quarantine", "reject", "score"]

_EXTENSION = re.compile(r"(?<=[^+])\+[^@]*")
_MAX_ALIAS_DEPTH = 10


class RecipientPolicy(Struct, frozen=True, kw_only=True):
    """What differs for one domain or address. A key that is left out keeps the wider scope's value."""

    tag_at: Annotated[float, Meta(gt=0)] | None = None
    quarantine_at: Threshold | None = None
    reject_at: Threshold | None = None
    allow: frozenset[ListEntry] = frozenset()
    block: frozenset[ListEntry] = frozenset()
    overrides: dict[TestName, OverrideAction] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _normalize_thresholds(self)


class Policy(Struct, frozen=True, kw_only=True):
    tag_only: Annotated[bool, Meta(description="Trial mode: tag spam, but hold and reject nothing.")] = False
    tag_at: Annotated[
        float, Meta(gt=0, description="The score from which mail is tagged. 5.0 keeps the false-positive budget.")
    ] = 5.0
    quarantine_at: Annotated[
        Threshold,
        Meta(description="The score from which mail is held. `certain` is the strict threshold that training sets."),
    ] = "certain"
    reject_at: Annotated[Threshold, Meta(description="The score from which the milter refuses mail with a 5xx.")] = (
        "never"
    )
    tag_only_for: Annotated[
        tuple[str, ...], Meta(description="Mailbox names, in any domain, whose mail is never held or rejected.")
    ] = ("postmaster", "abuse")
    allow: Annotated[
        frozenset[ListEntry],
        Meta(
            description="Verified From addresses and domains, and client networks, that are never spam.",
            examples=[["billing@example.com"]],
        ),
    ] = frozenset()
    block: Annotated[
        frozenset[ListEntry],
        Meta(
            description="From or envelope addresses and domains, and client networks, that are always spam.",
            examples=[["spam.example"]],
        ),
    ] = frozenset()
    overrides: Annotated[
        dict[TestName, OverrideAction],
        Meta(
            description="The mildest action for mail that hits a test or rule: "
            "`tag`, `quarantine` or `reject`. `score` turns a default override off.",
            examples=[{"RISKY_ATTACHMENT": "quarantine"}],
        ),
    ] = field(default_factory=dict)
    subject_prefix: Annotated[
        Annotated[str, Meta(pattern=r"^[^\x00-\x20\x7f][^\x00-\x1f\x7f]{0,39}$")] | None,
        Meta(
            description="Up to 40 characters to put before the subject of tagged mail. "
            "It breaks DKIM on forwarded mail. Unset, none.",
            examples=["[SPAM]"],
        ),
    ] = None
    aliases: Annotated[
        dict[MailboxAddress, MailboxAddress],
        Meta(
            description="The mailbox of each alias that the mail server does not expand before filterd.",
            examples=[{"info@example.org": "ann@example.org"}],
        ),
    ] = field(default_factory=dict)
    recipients: Annotated[
        dict[AddressPattern, RecipientPolicy],
        Meta(
            description="The three thresholds, `allow`, `block` and `overrides` for one domain or address.",
            examples=[{"sales@example.org": {"tag_at": 7, "quarantine_at": "never"}}],
        ),
    ] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _normalize_thresholds(self)
        if any("@" in name for name in self.tag_only_for):
            raise SettingError("tag_only_for", "write only the part before the @; one address goes under `recipients`")

    @property
    def rejects(self) -> bool:
        return any(
            scope.reject_at not in (None, "never") or "reject" in scope.overrides.values()
            for scope in self.list_scopes()
        )

    @property
    def allows(self) -> bool:
        return any(not is_network_entry(entry) for scope in self.list_scopes() for entry in scope.allow)

    def get_mailbox(self, address: str | bytes) -> str:
        """The normalized `address` without its +extension, after `aliases`."""
        aliases = cast(dict[str, str], self.aliases)
        address = normalize_address(address)
        for _ in range(_MAX_ALIAS_DEPTH):
            mailbox = _EXTENSION.sub("", address) if "+" in address else address
            if not (target := aliases.get(address) or aliases.get(mailbox)) or target == address:
                break
            address = target
        return mailbox

    def list_scopes(self) -> list[Policy | RecipientPolicy]:
        return [self, *self.recipients.values()]


def _normalize_thresholds(scope: Policy | RecipientPolicy) -> None:
    if scope.tag_at:
        # Scores have one decimal, and Exim compares the score that is shown with the threshold that is shown.
        force_setattr(scope, "tag_at", max(1, math.ceil(round(min(scope.tag_at, 1e9) * 10, 6))) / 10)
    for key in ("quarantine_at", "reject_at"):
        if scope.tag_at and isinstance(score := getattr(scope, key), float) and score < scope.tag_at:
            raise SettingError(key, f"{key} is below tag_at ({scope.tag_at}); only spam is held or rejected")
