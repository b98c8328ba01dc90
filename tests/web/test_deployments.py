"""The pages behind a TLS reverse proxy, and on two hosts that share one store."""

import ssl

from testkit.daemon import Daemon
from testkit.nginx import run_tls_proxy
from testkit.postgresql import PostgreSQL
from testkit.samples import build_ham, build_message, build_spam
from testkit.waiting import wait_until
from testkit.web_client import PASSWORD, create_client, follow_link, get_text, log_in, press_button

ANN = "ann@example.org"


def test_pages_work_behind_a_tls_proxy_with_a_path_prefix(daemon, sink, hold_mail, get_digest_links, tmp_path):
    held_ids = [hold_mail(build_spam(number, subject=f"Proxied {number}")) for number in (60, 61)]
    digest_query = get_digest_links()[ANN][-1].partition("?")[2]
    with (
        run_tls_proxy(tmp_path, daemon.ports["http"]) as port,
        create_client(f"https://127.0.0.1:{port}", ssl.create_default_context(cafile=tmp_path / "cert.pem")) as client,
    ):
        page = client.get("/filterd/quarantine?subject=proxied", follow_redirects=True)
        listing = press_button(client, page, "Log in", password=PASSWORD)
        assert [(cookie.path, cookie.secure) for cookie in client.cookies.jar] == [("/filterd", True)]
        result = press_button(client, follow_link(client, listing, "Proxied 60"), "Release only")
        assert result.url.raw_path == b"/filterd/quarantine?subject=proxied"
        for section in ("Overview", "History", "Reports", "Lists", "Health"):
            assert follow_link(client, result, section).status_code == 200
        assert client.get(result.url.join("style.css")).status_code == 200
        assert follow_link(client, client.get("/filterd/quarantine/"), "Go back").url.path == "/filterd/"
        assert client.get("/filterd/metrics").status_code == 404

        client.cookies.clear()
        result = press_button(client, client.get(f"/filterd/release?{digest_query}"), "Release only", id=held_ids[1])
        assert (result.url.path, "Released 1 message" in result.text) == ("/filterd/release", True)
    assert len(sink.messages) == 2


def test_two_hosts_share_sessions_mail_links_and_lists(sink, tmp_path):
    with PostgreSQL() as database:
        settings = {
            "store": database.create_database(),
            "web": {"password": PASSWORD},
            "policy": {"block": ["x.example"]},
        }
        with (
            Daemon(tmp_path / "first", relay=sink.port, **settings) as first,
            Daemon(tmp_path / "second", relay=sink.port, **settings) as second,
            create_client(f"http://127.0.0.1:{first.ports['http']}") as client,
        ):
            second_url = f"http://127.0.0.1:{second.ports['http']}"
            assert first.send(build_ham(62, from_="a@x.example", subject="Shared"), recipients=[ANN])[0] == 250
            log_in(client)
            wait_until(lambda: "1 message " in get_text(client.get(f"{second_url}/history")))
            press_button(client, follow_link(client, client.get(f"{second_url}/quarantine"), "Shared"), "Release only")
            assert f"Released {ANN}" in get_text(client.get("/history?query=shared"))
            assert [client.get(path).status_code for path in ("/", "/health", "/reports")] == [200] * 3

            own_page = follow_link(client, client.get(f"/lists?recipient={ANN}"), f"Self-service page of {ANN}")
            lists_page = client.get(f"{second_url}/release?{own_page.url.query.decode()}&view=lists")
            press_button(client, lists_page, "Block", pattern="bore.example")

            def is_tagged_by_first_host():
                first.send(build_message(from_="a@bore.example"), recipients=[ANN])
                return b"X-Spam-Flag: YES" in sink.messages[-1].raw

            wait_until(is_tagged_by_first_host)
            press_button(client, client.get(second_url), "Log out")
            assert client.get("/").status_code == 303
