import re

import pytest

from testkit.samples import build_ham, build_message, build_spam
from testkit.stored_mail import build_verdict_record
from testkit.web_client import follow_link, get_text, press_button

ANN, POSTMASTER = "ann@example.org", "postmaster@example.org"


def list_ids(page):
    return re.findall(r'class="subject"><a href="[^"]*id=(\w+)', page.text)


@pytest.mark.parametrize("path", ["/history", "/quarantine"])
def test_paging_finds_each_match_once_in_both_directions(admin, hold_mail, path):
    subject = f"a&b{path}"
    expected = [hold_mail(build_message(f"{number}", subject=subject), age=number) for number in range(52, 0, -1)][::-1]
    hold_mail(build_message(subject="other"))
    first = admin.get(path, params={"subject": subject})
    second = follow_link(admin, first, "Older")
    assert list_ids(first) + list_ids(second) == expected
    assert "52 messages" in get_text(second)
    assert list_ids(follow_link(admin, second, "Newer")) == list_ids(first)
    assert follow_link(admin, follow_link(admin, second, "a&amp;b" + path), "Back to the list").url == second.url


@pytest.mark.parametrize("path", ["/history", "/quarantine", "/reports"])
def test_a_bad_filter_is_named(admin, path):
    response = admin.get(path, params={"since": "soon"})
    assert (response.status_code, "is not a time" in response.text) == (400, True)


def test_a_trace_shows_each_recipients_outcome_and_what_happened_since(admin, daemon, send_mail):
    verdict_id = send_mail(build_spam(20, from_="Günter <g@blocked.example>"), POSTMASTER, ANN)
    log_line = re.search(f".*id={verdict_id}.*", daemon.read_log())[0]
    for query in (log_line, "GÜNTER", "g@blocked.example"):
        listing = admin.get("/history", params={"query": query})
        assert list_ids(listing) == [verdict_id]
    assert f"Tagged {POSTMASTER} Held {ANN}" in get_text(listing)

    page = admin.get(f"/message?id={verdict_id}")
    assert "Held because blocked.example is on the block list." in page.text
    assert "only tagged, because this mailbox is in policy.tag_only_for" in page.text
    press_button(admin, page, "Release only")
    assert f"Tagged {POSTMASTER} Released {ANN}" in get_text(admin.get(listing.url))
    assert f"Released for {ANN} by administrator (web)" in admin.get(page.url).text


@pytest.mark.parametrize("recipient", [ANN, POSTMASTER], ids=["held", "history only"])
def test_the_page_and_explain_give_the_same_reasons_and_they_add_up(admin, daemon, send_mail, recipient):
    raw = build_message("<p>Claim your casino prize</p><a href='http://192.0.2.7/pay'>bank.example</a>", "text/html")
    verdict_id = send_mail(raw, recipient)
    page = admin.get(f"/message?id={verdict_id}")
    *points, score = re.findall(r'<td class="number">([^<]*)', page.text)
    assert sum(map(float, points)) == pytest.approx(float(score))
    output = daemon.run("explain", verdict_id).stdout
    assert re.findall(r"(?m)^ +([-+]?\d+\.\d)  ", output) == [*points, score]
    for text in (get_text(page), " ".join(output.split())):
        assert "a link leads to a public ip address" in text.lower()
        assert "http://192.0.2.7/pay" in text
        assert "Mail is tagged from 5.0 and held from" in text


def test_cut_text_says_so_and_can_be_shown_whole(admin, hold_mail):
    raw = build_message("word\n" * 1000 + "the end", subject="s" * 300)
    held_id = hold_mail(raw)
    page = admin.get(f"/message?id={held_id}")
    assert ("more characters not shown" in page.text, "the end" in page.text, "s" * 300 in page.text) == (
        True,
        False,
        True,
    )
    assert "the end" in follow_link(admin, page, "Show all").text
    download = follow_link(admin, page, "Download the whole message")
    assert (download.content, download.headers["content-type"]) == (raw, "application/octet-stream")


def test_a_verdict_without_recipients_or_reasons_is_shown(admin, store):
    store.history.write_verdicts([verdict := build_verdict_record(build_ham(21), "tag", to=())])
    assert "Tagged as spam because" in admin.get(f"/message?id={verdict.id}").text
    assert verdict.id in list_ids(admin.get("/history?action=tag"))
