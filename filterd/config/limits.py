"""Size limits and timeouts of the listeners."""

from typing import Annotated

from msgspec import Meta, Struct


class Limits(Struct, frozen=True, kw_only=True):
    message_megabytes: Annotated[
        int, Meta(ge=1, description="The largest message, in MiB. Keep it above the mail server's own limit.")
    ] = 50
    recipients: Annotated[int, Meta(ge=1, description="Recipients of one message.")] = 1000
    connections: Annotated[int, Meta(ge=1, description="Open connections to each listener, in each worker.")] = 2000
    idle_seconds: Annotated[
        float, Meta(gt=0, description="How long an SMTP or spamd client may take for one command or one message.")
    ] = 300
    milter_idle_seconds: Annotated[
        float, Meta(gt=0, description="The same for the milter, which is idle while the sender uploads.")
    ] = 7200
    relay_seconds: Annotated[float, Meta(gt=0, description="How long the next hop may take to answer one command.")] = (
        240
    )
    hang_seconds: Annotated[
        float, Meta(ge=2, description="How long a worker or a scan may be unresponsive before the worker is replaced.")
    ] = 30
    drain_seconds: Annotated[float, Meta(ge=0, description="How long SIGTERM waits for messages in progress.")] = 25

    @property
    def message_size(self) -> int:
        return self.message_megabytes << 20
