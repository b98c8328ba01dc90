"""The milter protocol, version 6, without sockets: bytes in, and replies and whole messages out."""

import struct
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache

from filterd.common.action import Action
from filterd.common.envelope import Envelope, Recipient, encode_client
from filterd.common.spool import Spool
from filterd.listeners.milter.packets import ProtocolError, find_packet_end, read_header_packets
from filterd.policy.verdict import Verdict

MAX_FORGED_HEADERS = 1000  # the mail server rereads all headers for each one that is removed

_VERSION = 6
_ADD_HEADERS, _DELETE_RECIPIENTS, _CHANGE_HEADERS, _CHOOSE_MACROS = 0x1, 0x8, 0x10, 0x100
_NO_END_OF_HEADERS, _NO_UNKNOWN, _NO_DATA, _MAY_SKIP, _LEADING_SPACE = 0x40, 0x100, 0x200, 0x400, 1 << 20
# The commands that get a reply, each with the flag that suppresses it.
_NO_REPLY = dict(zip(b"LCHMRTUNB", (1 << bit for bit in (7, *range(12, 20))), strict=True))
_REQUESTED_FLAGS = _NO_END_OF_HEADERS | _NO_UNKNOWN | _NO_DATA | _MAY_SKIP | _LEADING_SPACE | sum(_NO_REPLY.values())
_REQUESTED_MACROS = b"\0\0\0\2{auth_authen} {client_port}\0" + b"\0\0\0\5i\0"  # at MAIL, and at the end of the message
_LOCAL_CLIENTS = (b"localhost [127.0.0.1]", b"localhost [IPv6:::1]")
_LENGTH = struct.Struct("!I")
_INVALID_IN_RECEIVED = bytes([*range(ord("!")), *b'<>()\\";@', *range(ord("~") + 1, 256)])  # as Postfix has it
_TO_VALID_IN_RECEIVED = bytes.maketrans(_INVALID_IN_RECEIVED, b"?" * len(_INVALID_IN_RECEIVED))


def encode_packet(command: bytes, payload: bytes = b"") -> bytes:
    return _LENGTH.pack(len(payload) + 1) + command + payload


def encode_refusal(reply: bytes) -> bytes:
    return encode_packet(b"y", reply.replace(b"%", b"%%") + b"\0")


CONTINUE = encode_packet(b"c")


@dataclass(slots=True)
class MilterTransaction:
    spool: Spool
    sender: bytes = b""
    parameters: bytes = b""
    sasl_login: bytes = b""  # set for mail from an authenticated user
    is_local: bool = False  # from the sendmail command, through Postfix's non_smtpd_milters
    queue_id: bytes = b""
    recipients: list[Recipient] = field(default_factory=list)
    recipient_paths: list[bytes] = field(default_factory=list)  # exactly as the mail server sent them
    forged_headers: list[bytes] = field(default_factory=list)  # the names of incoming X-Spam-* headers
    has_body: bool = False
    relayed_indices: list[int] = field(default_factory=list)  # the recipients who got a separate copy
    subject: bytes | None = None  # the new value, if it gets a prefix
    client: tuple[tuple[bytes, bytes], ...] = ()

    @property
    def envelope(self) -> Envelope:
        client = (*self.client, (b"IDENT", self.queue_id)) if self.queue_id.isalnum() else self.client
        return Envelope(self.sender, tuple(self.recipients), self.parameters, client, self.sasl_login)


class MilterSession:
    def __init__(self, hostname: str, max_message_bytes: int, max_recipients: int) -> None:
        self.replies = bytearray()
        self.mail: MilterTransaction | None = None
        self._hostname = hostname.encode()
        self._max_message_bytes = max_message_bytes
        self._max_recipients = max_recipients
        self._buffer = bytearray()
        self._packet_size = 0  # the minimum size of the packet that `_buffer` starts
        self._actions = self._flags = 0
        self._colon = b": "
        self._helo = self._client = self._address = b""
        self._sasl_login = b""
        self._has_no_client_port = False

    @property
    def can_hold(self) -> bool:
        return bool(self._actions & _DELETE_RECIPIENTS)

    def feed_bytes(self, chunk: bytes) -> MilterTransaction | None:
        """Return a complete message. Reply to it and close its spool, then call `feed_bytes` again, even with b""."""
        if self._buffer:
            self._buffer += chunk
            if len(self._buffer) < self._packet_size:
                return None
            chunk = bytes(self._buffer)
        position, size, finished = 0, len(chunk), None
        self._packet_size = 0
        while not finished and position < size:
            end = find_packet_end(chunk, position)
            if end > size:
                self._packet_size = end - position
                break
            command = chunk[position + 4 : position + 5]
            if command == b"L":
                position = self._append_headers(chunk, position)
            else:
                position, finished = end, self._handle_command(command, chunk[position + 5 : end])
        self._buffer = bytearray(chunk[position:])
        return finished

    def abort_transaction(self) -> None:
        if self.mail:
            self.mail.spool.close()
        self.mail = None

    def encode_verdict(self, mail: MilterTransaction, verdict: Verdict) -> bytes:
        """The edits and the final reply that put a verdict into effect."""
        if verdict.action is Action.REJECT:
            return encode_refusal(b"550 5.7.1 Rejected as spam (id %b)" % verdict.id.encode())
        if verdict.mildest.action is Action.QUARANTINE:
            return encode_packet(b"d")
        held_indices = [index for index, action in enumerate(verdict.actions) if action is Action.QUARANTINE]
        edits = [encode_packet(b"-", mail.recipient_paths[i] + b"\0") for i in held_indices + mail.relayed_indices]
        space = " " if self._flags & _LEADING_SPACE else ""
        if mail.subject and self._actions & _CHANGE_HEADERS:
            # This adds the field if the message has none.
            edits.append(encode_packet(b"m", b"\0\0\0\1Subject\0%b%b\0" % (space.encode(), mail.subject)))
        if mail.forged_headers and self._actions & _CHANGE_HEADERS:
            for name, count in Counter(mail.forged_headers).items():
                # Highest first, since each deletion renumbers those after it.
                edits += [encode_packet(b"m", _LENGTH.pack(number) + name + b"\0\0") for number in range(count, 0, -1)]
        if self._actions & _ADD_HEADERS:
            edits += [
                encode_packet(b"i", f"\0\0\0\0{name}\0{space}{text}\0".encode()) for name, text in verdict.headers[::-1]
            ]
        return b"".join(edits) + CONTINUE

    def _handle_command(self, command: bytes, payload: bytes) -> MilterTransaction | None:
        if command in b"BE":
            mail = self._append_body(payload)
            if command == b"E":
                self.mail = None
                return mail
            if mail.spool.is_truncated and self._flags & (_MAY_SKIP | 1 << 19) == _MAY_SKIP:
                self.replies += encode_packet(b"s")
                return None
        elif command == b"D":
            self._read_macros(payload)
        elif command == b"M":
            self.abort_transaction()
            sender, parameters = _parse_path(payload)
            self.mail = MilterTransaction(Spool(self._max_message_bytes), sender, parameters, self._sasl_login)
            # Postfix simulates a connection from localhost with port 0, which no TCP client can have.
            self.mail.is_local = self._has_no_client_port and self._client in _LOCAL_CLIENTS
            if self._address:
                self.mail.client = encode_client(self._address, self._helo)
            self.mail.spool.write_bytes(self._build_received_header())
            self._sasl_login = b""
        elif command == b"R":
            self._add_recipient(payload)
        elif command == b"C":
            self._read_client(payload)
        elif command == b"H":
            self._helo = payload.rstrip(b"\0")[:255].translate(_TO_VALID_IN_RECEIVED)
        elif command == b"O":
            self._negotiate_options(payload)
        elif command in b"AQK":
            self.abort_transaction()
            self._sasl_login = b""
            if command == b"Q":
                raise EOFError
            if command == b"K":
                self._helo = self._client = self._address = b""
        elif command not in b"TNU":
            raise ProtocolError(f"unknown command {command!r}")
        if (no_reply_flag := _NO_REPLY.get(command[0])) and not self._flags & no_reply_flag:
            self.replies += CONTINUE
        return None

    def _negotiate_options(self, payload: bytes) -> None:
        if len(payload) < 12:
            raise ProtocolError("the negotiation is truncated")
        version, actions, flags = struct.unpack_from("!III", payload)
        self._actions = actions & (_ADD_HEADERS | _DELETE_RECIPIENTS | _CHANGE_HEADERS | _CHOOSE_MACROS)
        self._flags = flags & _REQUESTED_FLAGS
        self._colon = b":" if self._flags & _LEADING_SPACE else b": "
        macros = _REQUESTED_MACROS if self._actions & _CHOOSE_MACROS else b""
        self.replies += encode_packet(
            b"O", struct.pack("!III", min(version, _VERSION), self._actions, self._flags) + macros
        )

    def _read_macros(self, payload: bytes) -> None:
        words = payload[1:].split(b"\0")
        macros = dict(zip(words[::2], words[1::2], strict=False))
        if payload[:1] == b"M":
            self._sasl_login = macros.get(b"{auth_authen}", b"")
            self._has_no_client_port = macros.get(b"{client_port}") == b"0"
        elif self.mail:
            self.mail.queue_id = macros.get(b"i") or macros.get(b"{i}") or self.mail.queue_id

    def _read_client(self, payload: bytes) -> None:
        name, _, connection_info = payload.partition(b"\0")
        address = connection_info[3:].rstrip(b"\0")[:60] if connection_info[:1] in (b"4", b"6") else b""
        if b":" in address and address[:5].lower() != b"ipv6:":
            address = b"IPv6:" + address
        name = b"unknown" if name[:1] in (b"[", b"") else name[:255]
        name, address = name.translate(_TO_VALID_IN_RECEIVED), address.translate(_TO_VALID_IN_RECEIVED)
        self._address = address
        self._helo, self._client = b"", b"%b [%b]" % (name, address) if address else b""

    def _build_received_header(self) -> bytes:
        """The mail server hides its own from a milter, and the model has learnt from mail that has one."""
        if not self._client:
            return b""
        now = _format_date(int(time.time()))
        words = (self._helo or self._client.partition(b" ")[0], self._client, self._hostname, now)
        return b"Received: from %b (%b)\r\n\tby %b (filterd) with ESMTP; %b\r\n" % words

    def _get_transaction(self) -> MilterTransaction:
        if not self.mail:
            raise ProtocolError("part of a message came before its MAIL")
        return self.mail

    def _add_recipient(self, payload: bytes) -> None:
        mail = self._get_transaction()
        if len(mail.recipients) <= self._max_recipients:  # one extra marks the limit as exceeded
            mail.recipients.append(Recipient(*_parse_path(payload)))
            mail.recipient_paths.append(payload.partition(b"\0")[0])

    def _append_headers(self, chunk: bytes, position: int) -> int:
        """Return the offset after the consecutive header packets."""
        mail = self._get_transaction()
        block, names, packet_count, end = read_header_packets(chunk, position, self._colon)
        if len(mail.forged_headers) <= MAX_FORGED_HEADERS:
            mail.forged_headers += names
        mail.spool.write_bytes(block)
        if not self._flags & _NO_REPLY[ord("L")]:
            self.replies += CONTINUE * packet_count
        return end

    def _append_body(self, chunk: bytes) -> MilterTransaction:
        mail = self._get_transaction()
        if not mail.has_body:
            mail.has_body = True
            mail.spool.write_bytes(b"\r\n")
        mail.spool.write_bytes(chunk)
        return mail


@lru_cache(maxsize=1)
def _format_date(timestamp: int) -> bytes:
    return time.strftime("%a, %d %b %Y %H:%M:%S %z", time.localtime(timestamp)).encode()


def _parse_path(payload: bytes) -> tuple[bytes, bytes]:
    address, _, parameters = payload.partition(b"\0")
    address = address.strip()
    if address.startswith(b"<") and address.endswith(b">"):
        address = address[1:-1]
    return address, parameters.replace(b"\0", b" ").strip()
