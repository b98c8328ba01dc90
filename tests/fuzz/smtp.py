"""The SMTP parsers, against a line-by-line reading of RFC 5321. The first byte sets the size of the chunks."""

from filterd.common.spool import Spool
from filterd.delivery.relay import encode_smtp_data
from filterd.listeners.smtp.codec import DataReader, parse_declared_size, parse_path, parse_xforward
from filterd.mail.headers.results import convert_to_crlf

WORDS = [b"\r\n.\r\n", b"\r\n.", b"FROM:<", b"TO:<", b"SIZE=", b"ADDR="]
SEEDS = [
    b"\0Subject: a\r\n\r\n..b\r\n.c\n.\nd\r.\r\r\n.\r\nQUIT\r\n",
    b"\3.\r\n",
    b'\x10FROM:<"a >b"@example.org> SIZE=10 BODY=8BITMIME',
    b"\x10TO: a@example.org NOTIFY=NEVER",
    b"\x10NAME=a.example ADDR=192.0.2.1",
]


def split_chunks(data: bytes) -> list[bytes]:
    size = data[0] + 1 if data else 1
    return [data[start : start + size] for start in range(1, len(data), size)]


def _read(chunks: list[bytes]) -> tuple[bytes, bytes] | None:
    spool = Spool(1 << 30)
    reader = DataReader(spool)
    for number, chunk in enumerate(chunks):
        if (rest := reader.feed_bytes(chunk)) is not None:
            return spool.read_bytes(), b"".join([rest, *chunks[number + 1 :]])
    return None


def _read_by_lines(stream: bytes) -> tuple[bytes, bytes] | None:
    lines = stream.split(b"\r\n")
    if b"." not in lines[:-1]:
        return None
    end = lines.index(b".")
    return b"".join(line.removeprefix(b".") + b"\r\n" for line in lines[:end]), b"\r\n".join(lines[end + 1 :])


def check_input(data: bytes) -> None:
    stream = data[1:]
    assert _read(split_chunks(data)) == _read([stream]) == _read_by_lines(stream)

    # What we relay is one message, even to a server that takes any line end.
    clean = convert_to_crlf(stream + b"\r\n")
    relayed = b"".join(encode_smtp_data(clean))
    assert _read([relayed]) == (clean, b"")
    assert relayed.splitlines().count(b".") == 1

    for keyword in (b"FROM", b"TO"):
        if path := parse_path(keyword, stream):
            assert not set(b"".join(path)) & set(b"\r\n\0")
            assert parse_path(keyword, b"%b:<%b> %b" % (keyword, *path)) == path
            assert parse_declared_size(path[1]) >= 0
    assert all(value.isascii() and len(value.split()) <= 1 for value in (parse_xforward(stream) or {}).values())
