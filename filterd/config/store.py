"""The settings for what filterd keeps: held mail, history and reports."""

from typing import Annotated

from msgspec import Meta, Struct

_MAX_DAYS = 36_500


class QuarantineSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    max_megabytes: Annotated[
        float, Meta(ge=0, le=1e12, description="The quarantine's size limit. Above it, spam is tagged and delivered.")
    ] = 2000
    retention_days: Annotated[
        Annotated[float, Meta(gt=0, le=_MAX_DAYS)] | None,
        Meta(
            description="`filterd quarantine expire` deletes held mail older than this. Unset, it is kept indefinitely."
        ),
    ] = None
    digest_sender: Annotated[
        str | None, Meta(description="The From address of digests. Unset, postmaster at each recipient's domain.")
    ] = None
    link_days: Annotated[float, Meta(gt=0, le=_MAX_DAYS, description="How long a self-service link works.")] = 14


class HistorySettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    max_rows: Annotated[int, Meta(ge=1, le=10**12, description="The maximum number of stored verdicts.")] = 1_000_000
    days: Annotated[float, Meta(gt=0, le=_MAX_DAYS, description="How long a verdict is stored.")] = 30


class ReportSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    user_days: Annotated[
        float,
        Meta(gt=0, le=_MAX_DAYS, description="How long a user's report applies. An administrator's never expires."),
    ] = 90
    max_per_user: Annotated[
        int, Meta(ge=1, le=10**9, description="The maximum number of reports per user. The oldest are deleted first.")
    ] = 1000
    learn_from_traffic: Annotated[
        bool, Meta(description="Also learn, at a low weight, from hashed samples of mail that nobody corrected.")
    ] = True
