"""Probes of the next hop and of the running daemon's listeners."""

import asyncio
import struct
from collections.abc import Iterator
from email.utils import formatdate, make_msgid

from filterd.common.envelope import Envelope, Recipient
from filterd.common.errors import FilterdError
from filterd.config.settings import Settings
from filterd.config.socket_address import SocketAddress
from filterd.delivery import relay
from filterd.delivery.smtp_client import SmtpClient, format_reply
from filterd.doctor import Finding, report_note, report_ok, report_problem
from filterd.listeners.milter.codec import CONTINUE, encode_packet

_TIMEOUT_SECONDS = 20
_REINJECTION_FIX = (
    "add the re-injection service from deploy/postfix/master.cf and run `postfix reload`, or correct `relay`"
)
_MISSING_EXTENSION_EFFECTS = {
    b"8BITMIME": "8-bit mail is not declared as such",
    b"SMTPUTF8": "mail with UTF-8 addresses may be refused",
    b"DSN": "requests for delivery notices are dropped",
    b"XFORWARD": "its log shows filterd in place of the real client",
}


def check_next_hop(settings: Settings) -> Iterator[Finding]:
    if not (settings.smtp or settings.milter):
        return
    try:
        client = asyncio.run(_connect_next_hop(settings))
    except FilterdError as error:
        yield report_problem(
            f"{error}, so no mail can be {'relayed' if settings.smtp else 'released'}", _REINJECTION_FIX
        )
        return
    if client.greeting.endswith(b"ESMTP filterd"):
        yield report_problem(
            f"the next hop {settings.next_hop} is filterd itself, so mail would loop", _REINJECTION_FIX, is_loop=True
        )
        return
    yield report_ok(f"the next hop {settings.next_hop} answers")
    for extension, effect in _MISSING_EXTENSION_EFFECTS.items():
        if extension not in client.extensions:
            yield report_note(f"the next hop does not offer {extension.decode()}, so {effect}")


async def _connect_next_hop(settings: Settings) -> SmtpClient:
    client = await SmtpClient.connect(settings.next_hop, settings.hostname, _TIMEOUT_SECONDS)
    client.quit()
    return client


def check_listeners(settings: Settings, recipient: str) -> Iterator[Finding]:
    fields = {
        "From": f"filterd doctor <postmaster@{settings.hostname}>",
        "To": recipient,
        "Subject": "A test message from filterd doctor",
        "Date": formatdate(),
        "Message-ID": make_msgid(domain=settings.hostname),
    }
    header_block = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    raw = f"{header_block}\r\nIf this has an X-Spam-Status header, it came through filterd.\r\n".encode()
    # With the null sender, nothing can bounce.
    envelope = Envelope(b"", (Recipient(recipient.encode()),))
    for name, address in settings.listeners.items():
        try:
            yield report_ok(f"{name} on {address}: {asyncio.run(_PROBES[name](address, envelope, raw))}")
        except (FilterdError, OSError) as error:
            fix = "start `filterd serve` with these settings, or read its log"
            fix += "; if the recipient was refused, name another with --to" if name == "smtp" else ""
            reason = str(error).replace(f"the next hop {address}", "it") or "timed out"
            yield report_problem(f"{name} on {address} does not work: {reason}", fix)


async def _probe_smtp(address: SocketAddress, envelope: Envelope, raw: bytes) -> str:
    reply = await relay.send_message(address, envelope, raw, _TIMEOUT_SECONDS)
    _require_substring(b" action=", reply)
    return f"a test message to {envelope.recipients[0].address.decode()} was relayed: {format_reply(reply)}"


async def _probe_milter(address: SocketAddress, envelope: Envelope, raw: bytes) -> str:
    header_block, _, body = raw.partition(b"\r\n\r\n")
    events = [
        (b"O", struct.pack("!III", 6, 0x1, 0)),  # it may only add headers, so the test is never held
        (b"M", b"<>\0"),
        (b"R", b"<%b>\0" % envelope.recipients[0].address),
        *[(b"L", line.replace(b": ", b"\0", 1) + b"\0") for line in header_block.split(b"\r\n")],
        (b"E", body),
        (b"Q", b""),
    ]
    response = await _send_request(address, b"".join(encode_packet(*event) for event in events))
    _require_substring(b"X-Spam-Status", response.replace(CONTINUE, b""))
    return "a test message was scored"


async def _probe_spamd(address: SocketAddress, envelope: Envelope, raw: bytes) -> str:
    _require_substring(
        b"Spam: ", await _send_request(address, b"CHECK SPAMC/1.5\r\nContent-length: %d\r\n\r\n%b" % (len(raw), raw))
    )
    return "a test message was scored"


async def _probe_http(address: SocketAddress, envelope: Envelope, raw: bytes) -> str:
    _require_substring(b" 200 OK", await _send_request(address, b"GET /readyz HTTP/1.0\r\n\r\n"))
    return "ready"


_PROBES = {
    "smtp": _probe_smtp,
    "smtp_outbound": _probe_smtp,
    "milter": _probe_milter,
    "spamd": _probe_spamd,
    "http": _probe_http,
}


async def _send_request(address: SocketAddress, request: bytes) -> bytes:
    async with asyncio.timeout(_TIMEOUT_SECONDS):
        if address.path:
            reader, writer = await asyncio.open_unix_connection(address.path)
        else:
            reader, writer = await asyncio.open_connection(address.host, address.port)
        try:
            writer.write(request)
            return await reader.read()
        finally:
            writer.close()


def _require_substring(expected: bytes, response: bytes) -> None:
    if expected not in response:
        raise FilterdError(f"it answered `{format_reply(response)}`")
