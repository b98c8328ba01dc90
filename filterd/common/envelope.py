"""The SMTP envelope, byte for byte as the MTA sent it."""

import re

import msgspec

_XTEXT_ESCAPE = re.compile(rb"\+([0-9A-F]{2})")
_ORIGINAL_RECIPIENT = re.compile(rb"(?i)(?:^| )ORCPT=rfc822;(\S+)")


def _decode_xtext(value: bytes) -> bytes:
    return _XTEXT_ESCAPE.sub(lambda escape: bytes.fromhex(escape[1].decode()), value) if b"+" in value else value


class Recipient(msgspec.Struct, frozen=True):
    address: bytes  # without the angle brackets
    parameters: bytes = b""  # what followed the address, such as b"NOTIFY=NEVER ORCPT=rfc822;a@example.org"

    @property
    def original_address(self) -> bytes:
        """The address in the ORCPT parameter, which the sender may have written. Empty without one."""
        found = self.parameters and _ORIGINAL_RECIPIENT.search(self.parameters)
        return _decode_xtext(found[1]) if found else b""


class Envelope(msgspec.Struct, frozen=True):
    sender: bytes  # empty for the null sender
    recipients: tuple[Recipient, ...]
    parameters: bytes = b""  # such as b"BODY=8BITMIME SMTPUTF8"
    client: tuple[tuple[bytes, bytes], ...] = ()  # XFORWARD attributes, such as (b"ADDR", b"192.0.2.1")
    sasl_login: bytes = b""  # only the milter knows it

    @property
    def client_address(self) -> str:
        """The IP address of the mail server's client. Empty if the mail server did not pass it on."""
        return self._get_attribute(b"ADDR").removeprefix("ipv6:")

    @property
    def helo(self) -> str:
        return self._get_attribute(b"HELO")

    def _get_attribute(self, name: bytes) -> str:
        value = _decode_xtext(dict(self.client).get(name, b""))
        return "" if value in (b"[UNAVAILABLE]", b"[TEMPUNAVAIL]") else value.decode(errors="replace").lower()


def encode_client(address: bytes, helo: bytes) -> tuple[tuple[bytes, bytes], ...]:
    """`Envelope.client` for these values, which must be visible ASCII."""
    return (b"ADDR", address), (b"HELO", helo.replace(b"+", b"+2B").replace(b"=", b"+3D") or b"[UNAVAILABLE]")
