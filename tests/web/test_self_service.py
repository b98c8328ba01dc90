import time

import pytest

from filterd.config.settings import Settings
from filterd.delivery.links import RecipientLinks
from filterd.store.records import SECONDS_PER_DAY
from testkit.samples import build_ham, build_message, build_spam
from testkit.sink import HANG_UP
from testkit.stored_mail import get_recipients, submit_report
from testkit.waiting import wait_until
from testkit.web_client import API_TOKEN, follow_link, get_text, parse_hidden_fields, press_button

KIM, LEE = "kim@example.org", "lee@example.org"
VIEWS = ("held", "history", "lists")


@pytest.fixture
def create_link(store):
    return lambda mailbox: f"/release?token={RecipientLinks(store, Settings()).create_token(mailbox)}"


def test_a_digest_link_releases_only_by_its_button_and_only_to_its_recipient(
    client, store, sink, hold_mail, get_digest_links
):
    held_id = hold_mail(build_ham(40), to=[KIM, LEE])
    link = get_digest_links()[KIM][0]
    page = client.get(link)
    assert client.head(link).status_code == 200
    assert client.post(link).status_code == client.post("/release", content=link.partition("?")[2]).status_code == 403
    assert client.get("/release", params=parse_hidden_fields(page) | {"do": "release"}).status_code == 200
    assert (sink.messages, dict(client.cookies)) == ([], {})

    for _ in range(2):
        assert 'role="status">Released 1 message' in press_button(client, page, "Release and report as not spam").text
    assert [sent.recipients for sent in sink.messages] == [[KIM]]
    assert get_recipients(store, held_id) == [LEE]
    assert store.reports.get_labels(store.history.get_verdict(held_id).identity) == {KIM: "ham"}


def test_no_page_shows_another_recipient(client, store, hold_mail, create_link):
    shared_id = hold_mail(raw := build_spam(41), to=["kim+shops@example.org", LEE])
    hold_mail(build_spam(42, subject="Only for the other"), to=[LEE, "notkim@example.org"])
    submit_report(store, raw, "spam", LEE)
    store.quarantine.delete_message(shared_id, LEE)
    for parameters in (*(f"view={view}" for view in VIEWS), f"id={shared_id}", f"view=history&recipient={LEE}"):
        text = get_text(client.get(f"{create_link(KIM)}&{parameters}"))
        assert not any(secret in text for secret in (LEE, "Only for", "notkim", "Reported as spam by"))
    assert shared_id in client.get(create_link(KIM)).text
    assert shared_id not in client.get(f"{create_link(KIM)}&view=history&query={LEE}").text


@pytest.mark.parametrize("action", ["release", "release_only", "delete", "spam", "ham", "forget"])
def test_a_recipient_cannot_use_another_recipients_ids(client, store, sink, hold_mail, create_link, action):
    own_id, other_id = hold_mail(build_spam(43), to=[KIM]), hold_mail(build_spam(44, subject=action), to=[LEE])
    assert client.get(f"{create_link(KIM)}&id={other_id}").status_code == 404
    form = parse_hidden_fields(client.get(create_link(KIM))) | {"do": action, "confirmed": "yes", "recipient": LEE}
    response = client.post("/release", data=form | {"id": [own_id, other_id]})
    assert response.status_code == 404
    assert "Held mail" in follow_link(client, response, "Go back").text
    assert (sink.messages, store.history.get_trace(other_id).events) == ([], ())
    assert get_recipients(store, other_id) == [LEE]


def test_an_expired_or_altered_link_opens_nothing(client, store, hold_mail, create_link, monkeypatch):
    held_id = hold_mail(build_spam(45), to=[KIM])
    form = parse_hidden_fields(client.get(valid_link := create_link(KIM)))
    with monkeypatch.context() as patch:
        signing_time = time.time() - 15 * SECONDS_PER_DAY
        patch.setattr(time, "time", lambda: signing_time)
        expired_link = create_link(KIM)
    for link in (expired_link, valid_link[:-5], "/release"):
        response = client.get(link)
        assert (response.status_code, "has expired" in response.text) == (403, True)
        assert client.post("/release", data=form | {"token": link.partition("=")[2], "id": held_id}).status_code == 403
    assert client.post("/v1/check", headers={"Authorization": f"Bearer {form['token']}"}).status_code == 401
    assert get_recipients(store, held_id) == [KIM]


def test_a_recipient_deletes_and_reports_their_own_copy(client, store, hold_mail, create_link):
    held_id = hold_mail(build_spam(46), to=[KIM, LEE])
    identity, message_link = store.history.get_verdict(held_id).identity, f"{create_link(KIM)}&id={held_id}"
    press_button(client, client.get(message_link), "Report as spam")
    assert store.reports.get_labels(identity) == {KIM: "spam"}
    press_button(client, client.get(message_link), "Withdraw my report")
    assert store.reports.get_labels(identity) == {}
    confirmation = press_button(client, client.get(create_link(KIM)), "Delete", scope="page")
    assert "No mail is held for you" in press_button(client, confirmation, "Delete 1 message").text
    assert get_recipients(store, held_id) == [LEE]


def test_a_failed_release_names_no_host(client, store, sink, hold_mail, create_link):
    held_id = hold_mail(build_spam(47), to=[KIM])
    sink.answer = lambda step, _: HANG_UP if step == "CONNECT" else None
    text = get_text(press_button(client, client.get(create_link(KIM)), "Release only", id=held_id))
    assert ("Still held: 1 message. Try again later." in text, "127.0.0.1" in text) == (True, False)


def test_mail_that_an_override_holds_is_left_to_the_administrator(client, sink, send_mail, create_link):
    held_id = send_mail(build_ham(48) + b"http://192.0.2.7/minutes\r\n", KIM)
    assert "Release only" not in client.get(f"{create_link(KIM)}&id={held_id}").text
    result = press_button(client, client.get(create_link(KIM)), "Release only", id=held_id)
    assert (sink.messages, "Only your mail administrator" in result.text) == ([], True)


def test_own_entries_change_only_that_recipients_verdicts(client, admin, create_link):
    def get_actions(raw):
        url, headers = f"/v1/check?recipient={KIM}&recipient={LEE}", {"Authorization": f"Bearer {API_TOKEN}"}
        return list(client.post(url, content=raw, headers=headers).json()["recipients"].values())

    signed = "mx.example.org; dkim=pass header.d=shop.example"
    verified, forged = (
        build_spam(49, from_="news@shop.example", authentication_results=each) for each in (signed, None)
    )
    blocked = build_message("The agenda for the meeting tomorrow.", from_="bore@club.example")
    page = client.get(f"{create_link(KIM)}&view=lists")
    assert press_button(client, page, "Allow", pattern="*.example").status_code == 400
    press_button(client, page, "Allow", pattern=" Shop.Example ")
    page = press_button(client, page, "Block", pattern="Bore <bore@club.example>")
    wait_until(lambda: get_actions(blocked) == ["tag", "deliver"])
    assert get_actions(verified) == ["deliver", "quarantine"]
    assert get_actions(forged) == ["quarantine", "quarantine"]

    assert "shop.example" not in get_text(client.get(f"{create_link(LEE)}&view=lists"))
    admin_page = follow_link(admin, admin.get("/lists"), KIM)
    assert "Held mail" in follow_link(client, admin_page, f"Self-service page of {KIM}").text
    press_button(admin, admin_page, "Remove")
    wait_until(lambda: get_actions(blocked) == ["deliver", "deliver"])
