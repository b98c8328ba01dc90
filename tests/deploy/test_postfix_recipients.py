"""Each recipient's own verdict, aliases and overrides, through a real Postfix."""

import email
import email.policy

import pytest

from testkit.daemon import Daemon
from testkit.postfix import Postfix
from testkit.samples import GTUBE, build_ham, build_message
from testkit.waiting import wait_until

ALIASES = "virtual_alias_maps = inline:{ {info@example.org = ann@example.org}, {postmaster@example.org = ann@example.org}, {bob@example.org = bob@example.org, carol@example.org} }"  # noqa: E501
POLICY = {
    "subject_prefix": "[SPAM]",
    "quarantine_at": 900,
    "block": ["198.51.100.0/24"],
    "recipients": {
        "ann@example.org": {"block": ["shop.example"]},
        "tagging@example.org": {"quarantine_at": "never"},
        "lenient@example.org": {"tag_at": 2000},
        "partner@example.org": {"allow": ["198.51.100.7"]},
    },
}


@pytest.fixture(scope="module", params=["smtp", "milter"])
def site(request, tmp_path_factory):
    # The proxy needs no alias settings.
    aliases = {"aliases": {"info@example.org": "ann@example.org"}} if request.param == "milter" else {}
    with (
        Postfix(request.param, main=ALIASES) as postfix,
        Daemon(tmp_path_factory.mktemp("site"), policy=POLICY | aliases, **postfix.get_daemon_options()) as daemon,
    ):
        yield postfix, daemon


def take_subjects(postfix, count):
    messages = [email.message_from_bytes(each.raw, policy=email.policy.SMTP) for each in postfix.take_deliveries(count)]
    return sorted((each["Delivered-To"], each["X-Spam-Flag"] or "", each["Subject"]) for each in messages)


def test_each_recipient_gets_their_own_copy(site):
    postfix, _ = site
    postfix.send(build_message(GTUBE), recipients=["lenient@example.org", "tagging@example.org"])
    assert take_subjects(postfix, 2) == [
        ("lenient@example.org", "", "Hello"),
        ("tagging@example.org", "YES", "[SPAM] Hello"),
    ]


@pytest.mark.parametrize(("subject", "expected"), [("one\n two", "[SPAM] one two"), (None, "[SPAM]")])
def test_tagged_mail_gets_the_subject_prefix(site, subject, expected):
    postfix, _ = site
    postfix.send(build_message(GTUBE, subject=subject), recipients=["tagging@example.org"])
    assert take_subjects(postfix, 1) == [("tagging@example.org", "YES", expected)]


@pytest.mark.parametrize("recipient", ["info@example.org", "ann+shop@example.org"])
def test_an_alias_gets_its_mailboxs_lists_and_is_released_to_it(site, recipient):
    postfix, daemon = site
    postfix.send(build_ham(), sender="news@shop.example", recipients=[recipient])
    [held] = wait_until(daemon.list_held_messages)
    daemon.run("quarantine", "release", "--no-learn", held["id"])
    [(mailbox, flag, _)] = take_subjects(postfix, 1)
    assert (mailbox.replace("+shop", ""), flag) == ("ann@example.org", "")


def test_an_alias_that_includes_itself_expands_once(site):
    postfix, _ = site
    postfix.send(build_ham(), recipients=["bob@example.org"])
    assert [mailbox for mailbox, *_ in take_subjects(postfix, 2)] == ["bob@example.org", "carol@example.org"]


def test_postmaster_is_not_held_behind_an_alias_but_a_forged_orcpt_is(site):
    postfix, daemon = site
    postfix.send(build_message(GTUBE), recipients=["postmaster@example.org"])
    assert take_subjects(postfix, 1) == [("ann@example.org", "YES", "[SPAM] Hello")]
    with postfix.connect_smtp() as client:
        forged = ["ORCPT=rfc822;postmaster@example.org"]
        client.sendmail("a@example.com", ["ann@example.org"], build_message(GTUBE), rcpt_options=forged)
    daemon.run("quarantine", "delete", wait_until(daemon.list_held_messages)[0]["id"])


def test_lists_match_the_client_address(site):
    postfix, daemon = site
    postfix.send(build_ham(), recipients=["partner@example.org", "dave@example.org"], xclient="ADDR=198.51.100.7")
    [delivery] = postfix.take_deliveries(1)
    assert (delivery.recipient, "tests=ALLOWED" in delivery.result) == ("partner@example.org", True)
    [held] = wait_until(daemon.list_held_messages)
    assert held["recipients"] == ["dave@example.org"]
    daemon.run("quarantine", "delete", held["id"])
