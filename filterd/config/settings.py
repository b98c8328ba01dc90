"""Every setting, described once. Validation, the reference page and the example file all come from here."""

import os
import socket
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, field

from filterd.common.trust import TrustBoundary
from filterd.config.limits import Limits
from filterd.config.policy import Policy
from filterd.config.schema import SettingError
from filterd.config.site import DnsSettings, SiteSettings
from filterd.config.socket_address import Network, SocketAddress
from filterd.config.store import HistorySettings, QuarantineSettings, ReportSettings
from filterd.config.web import WebSettings

DEFAULT_SMTP = SocketAddress("127.0.0.1:10025")
DEFAULT_RELAY = SocketAddress("127.0.0.1:10026")

# A running daemon cannot apply these on SIGHUP.
RESTART_REQUIRED_KEYS = (
    "state",
    "store",
    "smtp",
    "smtp_outbound",
    "milter",
    "spamd",
    "http",
    "workers",
    "socket_group",
    "hostname",
)

_Name = Annotated[str, Meta(pattern=r"^[\w.-]+$")]


def _get_default_state_directory() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME", "~/.local/state")).expanduser() / "filterd"


class Settings(Struct, frozen=True, kw_only=True):
    state: Annotated[
        Path,
        Meta(
            description="The directory for models and the SQLite store. Unset, `~/.local/state/filterd`.",
            examples=["/var/lib/filterd"],
        ),
    ] = field(default_factory=_get_default_state_directory)
    store: Annotated[
        str | None,
        Meta(
            description="A PostgreSQL URL, in place of SQLite in the state directory.",
            examples=["postgresql://filterd@db.example.org/filterd"],
        ),
    ] = None
    smtp: Annotated[
        SocketAddress | None,
        Meta(
            description=f"Where the SMTP proxy listens. With no mail listener set, {DEFAULT_SMTP}.",
            examples=[str(DEFAULT_SMTP)],
        ),
    ] = None
    smtp_outbound: Annotated[
        SocketAddress | None,
        Meta(
            description="Where the SMTP listener for your users' outgoing mail is. It relays mail unchanged.",
            examples=["127.0.0.1:10028"],
        ),
    ] = None
    relay: Annotated[
        SocketAddress | None,
        Meta(
            description=f"The next hop, for filtered mail, released mail and digests. Unset, {DEFAULT_RELAY}.",
            examples=[str(DEFAULT_RELAY)],
        ),
    ] = None
    milter: Annotated[
        SocketAddress | None, Meta(description="Where the milter listens.", examples=["127.0.0.1:10027"])
    ] = None
    spamd: Annotated[
        SocketAddress | None, Meta(description="Where the spamd protocol is served.", examples=["127.0.0.1:10783"])
    ] = None
    http: Annotated[
        SocketAddress | None,
        Meta(description="Where metrics, health checks and the web page are served.", examples=["127.0.0.1:8025"]),
    ] = None
    workers: Annotated[int, Meta(ge=1, le=256, description="Processes that scan mail. Each can fill one core.")] = 1
    clients: Annotated[
        tuple[Network, ...],
        Meta(description="Who may connect to the SMTP, milter and spamd listeners. The proxy relays for them."),
    ] = (Network("127.0.0.0/8"), Network("::1"))
    socket_group: Annotated[
        str | None,
        Meta(description="The group that may use `unix:` listeners. Unset, filterd's.", examples=["postfix"]),
    ] = None
    hostname: Annotated[
        _Name, Meta(description="The name in SMTP greetings. Unset, this machine's.", examples=["mx.example.org"])
    ] = field(default_factory=socket.gethostname)
    authserv_id: Annotated[
        _Name | None,
        Meta(
            description="The name on the `Authentication-Results` headers to trust. Unset, none is trusted.",
            examples=["mx.example.org"],
        ),
    ] = None
    spamd_tell: Annotated[bool, Meta(description="Accept reports through spamd's TELL, which has no password.")] = False
    policy: Annotated[Policy, Meta(description="Score thresholds, actions and sender lists.")] = Policy()
    site: Annotated[SiteSettings, Meta(description="Your domains, people and relays.")] = SiteSettings()
    dns: Annotated[DnsSettings, Meta(description="SPF, DKIM, DMARC and blocklists.")] = DnsSettings()
    limits: Annotated[Limits, Meta(description="Size limits and timeouts.")] = Limits()
    quarantine: Annotated[QuarantineSettings, Meta(description="Quarantined mail.")] = QuarantineSettings()
    history: Annotated[HistorySettings, Meta(description="The record of verdicts.")] = HistorySettings()
    reports: Annotated[ReportSettings, Meta(description="Spam and ham reports.")] = ReportSettings()
    web: Annotated[WebSettings, Meta(description="The web page and the HTTP API.")] = WebSettings()

    def __post_init__(self) -> None:
        if self.policy.allows and not (self.authserv_id or self.dns.enabled):
            raise SettingError(
                "policy",
                "an allow list needs `authserv_id` or `dns.enabled`, because anyone can forge a From address; set "
                "`dns.enabled: true`, or set `authserv_id` to the name on your Authentication-Results headers",
            )
        if self.policy.rejects and self.smtp:
            raise SettingError(
                "policy",
                "reject_at or a `reject` override cannot be used with the SMTP proxy: "
                "its mail is already queued, so a rejection would "
                "bounce to a forged sender (backscatter); use quarantine_at, or set `milter` in place of `smtp`",
            )
        for name, address in (("smtp", self.smtp), ("smtp_outbound", self.smtp_outbound)):
            if address and address.accepts_connections_for(self.next_hop):
                raise SettingError(name, f"{name} and relay are both {address}, so mail would loop; change one of them")
        listeners = self.listeners
        for name, address in listeners.items():
            if conflicts := [
                other for other in listeners if other != name and listeners[other].accepts_connections_for(address)
            ]:
                raise SettingError(conflicts[0], f"{name} and {conflicts[0]} are both {address}; give each its own")

    @property
    def next_hop(self) -> SocketAddress:
        return self.relay or DEFAULT_RELAY

    @property
    def node_name(self) -> str:
        """Identifies this daemon among those that share a store."""
        return f"{self.hostname} {self.http}"

    @property
    def trust(self) -> TrustBoundary:
        return TrustBoundary(self.authserv_id, self.site.trusted_relays, self.policy.subject_prefix)

    @property
    def listeners(self) -> dict[str, SocketAddress]:
        addresses = {
            "smtp": self.smtp,
            "smtp_outbound": self.smtp_outbound,
            "milter": self.milter,
            "spamd": self.spamd,
            "http": self.http,
        }
        return {name: address for name, address in addresses.items() if address}
