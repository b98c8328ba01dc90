"""Socket addresses of listeners and the next hop, and client networks."""

import ipaddress
import re

_HOST_AND_PORT = re.compile(r"(?:(?:\[(?P<bracketed>[^\]\s]+)\]|(?P<host>[^\s:/\[\]]*)):)?(?P<port>[0-9]{1,5})")
_LOOPBACK_ADDRESSES = {"127.0.0.1", "::1"}
_LOCAL_HOSTS = {*_LOOPBACK_ADDRESSES, "localhost", "0.0.0.0", "::"}


class SocketAddress:
    """`host:port` or `unix:path`. A port alone is on loopback."""

    SHAPE = "host:port or unix:path"
    __slots__ = ("host", "path", "port")

    def __init__(self, text: str) -> None:
        self.host, self.port, self.path = "", 0, ""
        text = text.strip()
        if text.lower().startswith("unix:") and text[5:].strip():
            self.path = text[5:].strip()
        elif (match := _HOST_AND_PORT.fullmatch(text)) and 0 < int(match["port"]) < 65536:
            self.host = (match["bracketed"] or match["host"] or "127.0.0.1").lower()
            self.port = int(match["port"])
        else:
            raise ValueError(f"{text!r} is not an address; write host:port or unix:path, such as 127.0.0.1:10025")

    def accepts_connections_for(self, other: SocketAddress) -> bool:
        """Whether a listener here would get the connections meant for `other`, without resolving names."""
        is_local = (
            self.host in _LOCAL_HOSTS and other.host in _LOCAL_HOSTS and {self.host, other.host} != _LOOPBACK_ADDRESSES
        )
        return self == other or (is_local and self.port == other.port)

    def __str__(self) -> str:
        if self.path:
            return f"unix:{self.path}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __repr__(self) -> str:
        return f"SocketAddress({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SocketAddress) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


class Network(str):
    """An IP address, or a range of them."""

    SHAPE = "an IP address or network"

    def __new__(cls, text: str) -> Network:
        try:
            return super().__new__(cls, ipaddress.ip_network(text, strict=False))
        except ValueError:
            raise ValueError(f"{text!r} is not {cls.SHAPE}; write it like 192.0.2.7 or 10.0.0.0/8") from None
