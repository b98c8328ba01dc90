import base64

import pytest

from filterd.features.gtube import has_gtube
from filterd.mail.message import parse_message
from testkit.samples import GTUBE, build_message

HTML = "text/html"
ENCLOSED = f"--b\n\nSee below.\n--b\nContent-Type: message/rfc822\n\nSubject: Test\n\n{GTUBE}\n--b--"
ATTACHED = f"--b\n\nSee the file.\n--b\nContent-Disposition: attachment; filename=a.txt\n\n{GTUBE}\n--b--"
TEST_MESSAGES = {
    "plain": build_message(GTUBE),
    "within a line": build_message(f"The string is {GTUBE}."),
    "base64": build_message(base64.b64encode(GTUBE.encode()).decode(), content_transfer_encoding="base64"),
    "html": build_message(f"<p>{GTUBE}</p>", HTML),
    "a sample file sent as the body": build_message(
        f"Subject: Test\nFrom: a@example.org\nTo: b@example.org\n\n{GTUBE}"
    ),
    "above a quote": build_message(f"{GTUBE}\n\n> Send me a test", subject="Re: Test"),
    "below an html quote": build_message(f"<blockquote>Send me a test</blockquote>{GTUBE}", HTML),
}
OTHER_MESSAGES = {
    "subject": build_message(subject=GTUBE),
    "other header": build_message(x_note=GTUBE),
    "quoted": build_message(f"Did it work?\n\n> Try this:\n>> {GTUBE}"),
    "blockquote": build_message(f"Did it work?<BLOCKQUOTE><blockquote>Hi</blockquote><p>{GTUBE}</BLOCKQUOTE>", HTML),
    "gmail": build_message(f'Did it work?<div class="gmail_quote">{GTUBE}</div>', HTML),
    "separator": build_message(f"Did it work?\n\n-----Original Message-----\n{GTUBE}"),
    "copied headers": build_message(f"Geht es?\n\nVon: Ann\nGesendet: Montag\nAn: Bob\n\n{GTUBE}", subject="AW: Test"),
    "hidden": build_message(f'Hello<p style="display:none">{GTUBE}</p>', HTML),
    "comment": build_message(f"Hello<!-- {GTUBE} -->", HTML),
    "enclosed message": build_message(ENCLOSED, "multipart/mixed; boundary=b"),
    "attachment": build_message(ATTACHED, "multipart/mixed; boundary=b"),
}


@pytest.mark.parametrize("name", TEST_MESSAGES)
def test_gtube_counts_in_visible_body_text(name):
    assert has_gtube(parse_message(TEST_MESSAGES[name]))


@pytest.mark.parametrize("name", OTHER_MESSAGES)
def test_gtube_does_not_count_in_headers_quotes_or_hidden_text(name):
    assert not has_gtube(parse_message(OTHER_MESSAGES[name]))
