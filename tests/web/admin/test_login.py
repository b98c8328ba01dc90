import re

import pytest

from testkit.samples import build_spam
from testkit.stored_mail import hold_message
from testkit.web_client import PASSWORD, follow_link, get_text, log_in, parse_hidden_fields, press_button


def test_every_page_needs_a_login(client, store):
    held_id = hold_message(store, build_spam())
    csrf = parse_hidden_fields(client.get("/login"))["csrf"]
    paths = (
        "/",
        "/history",
        "/quarantine",
        "/reports",
        "/lists",
        "/health",
        f"/message?id={held_id}",
        f"/source?id={held_id}",
    )
    responses = [client.get(path) for path in paths]
    form = {"csrf": csrf, "do": "delete", "id": held_id, "confirmed": "yes"}
    responses += [client.post(path, data=form) for path in ("/act", "/reports", "/lists")]
    assert {(response.status_code, response.headers["location"][:5]) for response in responses} == {(303, "login")}
    assert store.quarantine.get_message(held_id)


def test_every_response_has_the_content_policy(client):
    for path in ("/", "/login", "/missing", "/release", "/v1/check"):
        assert client.get(path).headers["content-security-policy"].startswith("default-src 'none'; style-src 'self';")


def test_a_wrong_csrf_token_is_refused(client, store):
    held_id = hold_message(store, build_spam())
    before_login = parse_hidden_fields(client.get("/login"))["csrf"]
    assert re.search("HttpOnly; SameSite=lax", log_in(client).headers["set-cookie"])
    for csrf in ("", "ü", before_login):
        assert client.post("/act", data={"csrf": csrf, "do": "delete", "id": held_id}).status_code == 403
    assert store.quarantine.get_message(held_id)


def test_logout_revokes_the_cookie(client):
    log_in(client)
    cookie = {"Cookie": f"filterd={client.cookies['filterd']}"}
    assert client.get("/", headers=cookie).status_code == 200
    client.post("/logout", data=parse_hidden_fields(client.get("/")))
    assert client.get("/", headers=cookie).status_code == 303


def test_failed_logins_are_rate_limited(client):
    request_options = {"headers": {"X-Forwarded-For": "192.0.2.1"}}
    assert [log_in(client, "guess", **request_options).status_code for _ in range(11)] == [403] * 10 + [429]
    assert log_in(client, **request_options).status_code == 429
    assert log_in(client).status_code == 303


def test_login_is_disabled_without_a_password(client, daemon):
    web = daemon.settings["web"]
    log_in(client)
    try:
        daemon.reload(web={"password": "another password"})
        assert client.get("/").status_code == 303
        daemon.reload(web={})
        assert "web.password" in client.get("/", follow_redirects=True).text
        assert log_in(client, "").status_code == 403
    finally:
        daemon.reload(web=web)


def test_a_search_survives_the_login(client):
    login_page = client.get("/history?subject=a%26b&since=7d", follow_redirects=True)
    retry_page = press_button(client, login_page, "Log in", password="wrong")
    assert (
        press_button(client, retry_page, "Log in", password=PASSWORD).url.raw_path == b"/history?subject=a%26b&since=7d"
    )


def test_a_form_of_an_ended_session_changes_nothing_and_returns_to_its_list(admin, store):
    held_id = hold_message(store, build_spam())
    page = admin.get("/quarantine?min_score=3")
    admin.cookies.clear()
    login_page = press_button(admin, page, "Release only", id=held_id)
    assert "nothing was changed" in login_page.text
    assert press_button(admin, login_page, "Log in", password=PASSWORD).url == page.url
    assert store.quarantine.get_message(held_id)


@pytest.mark.parametrize("back", ["//other.example/", "https://other.example/", "history\\..", "history?\r\nX: y"])
def test_the_login_returns_only_to_filterds_pages(admin, back):
    assert admin.get("/login", params={"back": back}).headers["location"] == "./"


def test_error_pages_lead_back(admin):
    missing_message = admin.get("/message", params={"id": "0" * 20, "back": "history?query=x"})
    assert missing_message.status_code == 404
    assert follow_link(admin, missing_message, "Go back").url.raw_path == b"/history?query=x"
    assert "Last 48 hours" in get_text(follow_link(admin, admin.get("/no/such/page"), "Go back"))
