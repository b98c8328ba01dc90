"""The settings for the web page and the HTTP API."""

from typing import Annotated

from msgspec import Meta, Struct

_MASKED = {"secret": True}
_Secret = Annotated[str, Meta(min_length=12)]


class WebSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    password: Annotated[
        _Secret | None,
        Meta(description="The console's password. Unset, nobody can log in.", extra=_MASKED),
    ] = None
    api_token: Annotated[
        _Secret | None,
        Meta(description="The token for the whole HTTP API, including site-wide reports.", extra=_MASKED),
    ] = None
    report_token: Annotated[
        _Secret | None, Meta(description="A token that can only send users' reports, for Dovecot.", extra=_MASKED)
    ] = None
    url: Annotated[
        Annotated[str, Meta(pattern=r"^https?://[^\s?#]+$")] | None,
        Meta(description="Where recipients reach the web page, for the links in digests."),
    ] = None

    def __post_init__(self) -> None:
        if any(token and not token.isascii() for token in (self.api_token, self.report_token)):
            raise ValueError("a token is sent in an HTTP header, so it must be ASCII")
        if self.report_token and self.report_token in (self.api_token, self.password):
            raise ValueError("report_token is readable by the mail user, so it must differ from api_token and password")
