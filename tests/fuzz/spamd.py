"""The spamd codec: it fails only in its own way, and any split of the stream gives the same result."""

import zlib

from filterd.common.action import Action
from filterd.listeners.spamd.codec import Request, RequestError, encode_reply
from filterd.policy.verdict import Decision, Verdict
from testkit.daemon import build_spamd_request
from tests.fuzz.smtp import split_chunks

_MAIL = b"From a@b Mon\nX-Spam-Flag: NO\nSubject: a\n\nHello\n"
_VERDICT = Verdict.from_decisions([Decision(Action.TAG, None, 7.0, 5.0, ("GTUBE",))])
WORDS = [b" SPAMC/1.5\r\n", b"Content-length: ", b"Compress: zlib\r\n", b"Remove: local\r\n", b"SYMBOLS", b"SKIP"]
SEEDS = [
    b"\0PING SPAMC/1.5\r\n\r\n",
    b"\1" + build_spamd_request("PROCESS", _MAIL, "User: ann"),
    b"\7" + build_spamd_request("HEADERS", zlib.compress(_MAIL * 30), "Compress: zlib"),
    b"\2" + build_spamd_request("TELL", _MAIL, "Message-class: spam", "Set: local"),
    b"\x20REPORT SPAMC/1.2\n\n" + _MAIL,
]


def _run_request(chunks: list[bytes]) -> object:
    request = Request(4000)
    try:
        if not any(request.feed_bytes(chunk) for chunk in chunks):
            request.finish_input()
        if request.verb in (b"PING", b"SKIP"):
            return request.verb
        raw = request.spool.read_bytes()
        assert len(raw) <= 4000
        return raw, request.parse_tell_label() if request.verb == b"TELL" else encode_reply(request, raw, _VERDICT)
    except RequestError:
        return "refused"


def check_input(data: bytes) -> None:
    assert _run_request(split_chunks(data)) == _run_request([data[1:]])
