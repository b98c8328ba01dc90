import base64

import pytest

from filterd.mail.message import parse_message
from filterd.mail.quotes import read_unquoted_text
from testkit.samples import build_message
from tests.mail.builders import build_multipart, build_nested, build_part

ENCLOSED = "Subject: old\n" + build_nested("mixed", build_part("first"), build_part("QUOTED"))
HEADER_BLOCK = "From: Ann <ann@example.org>\nSent: Monday\nTo: Bob\nSubject: old\n\nQUOTED"


@pytest.mark.parametrize(
    "raw",
    [
        build_message("> QUOTED\nOWN"),
        build_message("On 7 May at 10:00, Ann wrote:\n\n>> QUOTED\n\nOWN"),
        build_message("OWN\n  AB> QUOTED\n| QUOTED"),
        build_message("OWN\n\nAm 7. Mai um 10:00 schrieb Ann:\nQUOTED"),
        build_message("OWN\n-----Original Message-----\nQUOTED"),
        build_message("OWN\n---------- Mensaje reenviado ---------\nQUOTED"),
        build_message(f"OWN\n________________\n{HEADER_BLOCK}"),
        build_message(f"OWN\nBegin forwarded message:\n\n{HEADER_BLOCK}"),
        build_message(
            "<p>At 10:00, Ann wrote:</p><blockquote><blockquote>a</blockquote>QUOTED</blockquote>OWN", "text/html"
        ),
        build_message('OWN<div class="gmail_quote"><div>QUOTED</div></div>', "text/html"),
        build_message('OWN<hr><div id="divRplyFwdMsg">Ann</div><div>QUOTED</div>', "text/html"),
        build_message("OWN<p><b>Von:</b> Ann<br>\n<b>Gesendet:</b> Montag<br>\n<b>An:</b> Bob</p>QUOTED", "text/html"),
        build_message("OWN<br>&gt; QUOTED", "text/html"),
        build_message('OWN<p style="display:none">QUOTED</p>', "text/html"),
        build_multipart("mixed", build_part(ENCLOSED, "message/rfc822"), build_part("OWN")),
        build_multipart("mixed", build_part("OWN"), build_part("QUOTED", Content_Disposition="attachment")),
        build_multipart(
            "mixed",
            build_part("OWN"),
            build_part(
                base64.b64encode(ENCLOSED.encode()).decode(), "message/rfc822", Content_Transfer_Encoding="base64"
            ),
        ),
    ],
)
def test_quoted_text_is_excluded(raw):
    text = read_unquoted_text(parse_message(raw))
    assert "OWN" in text
    assert "QUOTED" not in text


def test_ordinary_text_is_kept_whole():
    text = "If your filter supports it, the test string is:\n\nOWN\n\nNote: 2 > 1\n-- \nAnn"
    assert read_unquoted_text(parse_message(build_message(text))) == text
