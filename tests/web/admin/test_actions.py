import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from filterd.store.records import SearchFilter
from testkit.samples import build_ham, build_message, build_spam
from testkit.sink import HANG_UP
from testkit.stored_mail import get_recipients, hold_message
from testkit.web_client import follow_link, get_text, press_button

ANN, BOB = "ann@example.org", "bob@example.org"
RELEASE_AND_REPORT = "Release and report as not spam"


@pytest.mark.parametrize(
    ("button", "recipient", "expected_labels", "expected_notice"),
    [
        (RELEASE_AND_REPORT, "", {"": "ham"}, "with a not-spam report for the whole site"),
        (RELEASE_AND_REPORT, ANN, {ANN: "ham"}, "with a not-spam report for that recipient only"),
        ("Release only", "", {}, "without a report"),
    ],
)
def test_a_release_reports_only_what_it_says(
    admin, store, hold_mail, button, recipient, expected_labels, expected_notice
):
    held_id = hold_mail(build_ham(10, subject=expected_notice), to=[ANN, BOB])
    page = admin.get("/quarantine", params={"recipient": recipient, "since": "1d"})
    result = press_button(admin, page, button, id=held_id)
    assert (result.url, expected_notice in result.text) == (page.url, True)
    assert store.reports.get_labels(store.history.get_verdict(held_id).identity) == expected_labels


@pytest.mark.parametrize("buttons", [["Release only"], ["Delete", "Delete 1 message"]])
def test_a_message_opened_from_a_recipient_filter_acts_on_that_copy_only(admin, store, sink, hold_mail, buttons):
    held_id = hold_mail(build_spam(3, subject="For two"), to=[ANN, BOB])
    listing = admin.get("/quarantine", params={"recipient": ANN})
    page = message_page = follow_link(admin, listing, "For two")
    assert f"affect the copies for {ANN}." in page.text
    for button in buttons:
        page = press_button(admin, page, button)
    assert page.url == listing.url
    assert get_recipients(store, held_id) == [BOB]
    assert [sent.recipients for sent in sink.messages] == ([[ANN]] if len(buttons) == 1 else [])
    assert f"No copy is held for {ANN}" in admin.get(message_page.url).text


def test_deleting_all_matches_names_the_filter_and_spares_later_mail(admin, store):
    for number in range(55):
        hold_message(store, build_message(f"{number}"), to=[ANN, BOB], sender="bulk@x.example", age=5)
    other_id = hold_message(store, build_spam(), sender="notbulk@x.example")
    confirmation = press_button(admin, admin.get("/quarantine?sender=bulk@x.example"), "Delete", scope="all")
    assert f"Delete 55 messages? Filter: sender bulk@x.example Recipients {ANN}, {BOB}" in get_text(confirmation)
    later_id = hold_message(store, build_spam(1), sender="bulk@x.example", age=-1)
    assert "Deleted 55 messages." in press_button(admin, confirmation, "Delete 55 messages").text
    assert list(store.quarantine.find_ids(SearchFilter())) == [other_id, later_id]


def test_releasing_all_matches_needs_a_confirmation(admin, store, sink):
    for number in range(3):
        hold_message(store, build_message(f"{number}"))
    confirmation = press_button(admin, admin.get("/quarantine"), "Release only", scope="all")
    assert (sink.messages, "None: all held mail" in confirmation.text) == ([], True)
    assert "Released 3 messages, without a report." in press_button(admin, confirmation, "Release 3 messages").text
    assert len(sink.messages) == 3


def test_a_double_click_sends_once_and_both_responses_say_released(admin, sink, hold_mail):
    held_id = hold_mail(build_ham(11))
    page = admin.get(f"/message?id={held_id}")
    sink.answer = lambda step, _: time.sleep(0.3) if step == "." else None
    form = {
        "do": "release_only",
        "id": held_id,
        "csrf": page.text.partition('name="csrf" value="')[2].partition('"')[0],
    }
    with ThreadPoolExecutor() as pool:
        responses = list(pool.map(lambda _: admin.post("/act", data=form), range(2)))
    for response in responses:
        result = admin.get("/quarantine", headers={"Cookie": response.headers["set-cookie"].partition(";")[0]})
        assert 'role="status">Released 1 message' in result.text
    assert len(sink.messages) == 1


@pytest.mark.parametrize(("step", "reply"), [("CONNECT", HANG_UP), (".", "451 <b>busy")], ids=["down", "deferring"])
def test_a_failed_release_keeps_the_message_and_can_be_repeated(admin, store, sink, hold_mail, step, reply):
    held_id = hold_mail(build_spam(12, subject=step))
    sink.answer = lambda current_step, _: reply if current_step == step else None
    result = press_button(admin, admin.get("/quarantine"), RELEASE_AND_REPORT, id=held_id)
    assert 'role="alert">Still held: 1 message.' in result.text
    assert "<b>" not in result.text
    assert store.history.get_trace(held_id).events == ()
    sink.answer = lambda *_: None
    assert "Released 1 message" in press_button(admin, result, "Release only", id=held_id).text


def test_releasing_a_deleted_message_is_not_shown_as_a_success(admin, store, sink, hold_mail):
    page = admin.get(f"/message?id={(held_id := hold_mail(build_spam(13)))}")
    store.quarantine.delete_message(held_id)
    assert 'role="alert">No longer held: 1 message.' in press_button(admin, page, "Release only").text
