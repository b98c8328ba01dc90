from contextlib import closing

import pytest

from filterd.config.settings import Settings
from filterd.store import open_store
from testkit.daemon import Daemon
from testkit.dovecot import VERSIONS, Dovecot
from testkit.samples import GTUBE, build_ham, build_message
from testkit.sink import Sink
from testkit.waiting import wait_until

TOKEN = "a token that only reports"
ANN = "ann@example.org"


class Site:
    def __init__(self, sink, daemon, dovecot, store):
        self.sink, self.daemon, self.dovecot, self.store = sink, daemon, dovecot, store

    def receive_message(self, raw, user):
        """The message as filterd passes it on."""
        assert self.daemon.send(raw, recipients=[user])[0] == 250
        return self.sink.messages[-1].raw

    def open_mailbox(self, user):
        imap = self.dovecot.connect_imap(user)
        for name in ("Junk", "Trash", '"Deleted Items"', "Junk.Old", "Archive"):
            imap.create(name)
        return imap

    def list_report_labels(self, user):
        wait_until(lambda: not self.dovecot.list_queued_reports(), what=self.dovecot.read_log)
        return [report.spam for report in self.store.reports.iterate_reported_messages() if report.user == user]


def move_all(imap, source, target):
    assert imap.select(source)[1] != [b"0"]
    assert imap.uid("MOVE", "1:*", target)[0] == "OK"


@pytest.fixture(scope="module", params=VERSIONS)
def site(request, tmp_path_factory):
    with (
        Sink() as sink,
        Daemon(
            tmp_path_factory.mktemp("site"), relay=sink.port, web={"report_token": TOKEN}, policy={"tag_only": True}
        ) as daemon,
        Dovecot(f"http://127.0.0.1:{daemon.ports['http']}", TOKEN, request.param) as dovecot,
        closing(open_store(Settings(state=daemon.state))) as store,
    ):
        yield Site(sink, daemon, dovecot, store)


def test_moves_correct_the_verdict_for_that_user_alone(site):
    def is_flagged(user):
        return b"X-Spam-Flag: YES" in site.receive_message(build_ham(1, to=user), user)

    with site.open_mailbox(ANN) as imap:
        site.dovecot.deliver(ANN, "INBOX", site.receive_message(build_ham(1), ANN))
        move_all(imap, "INBOX", "Junk")
        wait_until(lambda: is_flagged(ANN), what=site.dovecot.read_log)
        assert not is_flagged("bob@example.org")
        wait_until(lambda: site.daemon.scrape_metrics()["filterd_false_negatives_total"] == 1)
        move_all(imap, "Junk", "Archive")
        wait_until(lambda: not is_flagged(ANN))
    assert site.list_report_labels(ANN) == [False]
    assert "Error" not in site.dovecot.read_log()


def test_tagged_mail_is_filed_in_junk_without_a_report(site):
    user = "frank@example.org"
    for raw in (build_message(GTUBE), build_ham(2)):
        site.dovecot.deliver_by_lmtp(user, site.receive_message(raw, user))
    with site.dovecot.connect_imap(user) as imap:
        assert [imap.select(name)[1] for name in ("Junk", "INBOX")] == [[b"1"], [b"1"]]
    assert site.list_report_labels(user) == []
    assert "Error" not in site.dovecot.read_log()


def test_deleting_or_sorting_junk_reports_nothing(site):
    with site.open_mailbox("carol") as imap:
        for number, target in enumerate(("Trash", '"Deleted Items"', "Junk.Old")):
            site.dovecot.deliver("carol", "Junk", build_ham(number))
            move_all(imap, "Junk", target)
        move_all(imap, "Trash", "INBOX")
        assert site.list_report_labels("carol") == []


def test_many_messages_and_an_upload_are_all_reported(site):
    with site.open_mailbox("dave") as imap:
        for number in range(10, 20):
            site.dovecot.deliver("dave", "INBOX", build_ham(number))
        move_all(imap, "INBOX", "Junk")
        imap.append("Junk", None, None, build_ham(20))
    assert site.list_report_labels("dave") == [True] * 11


def test_reports_wait_in_order_while_filterd_is_down(site):
    with site.open_mailbox("erin") as imap:
        site.dovecot.deliver("erin", "INBOX", build_ham(30))
        site.daemon.stop()
        move_all(imap, "INBOX", "Junk")
        move_all(imap, "Junk", "INBOX")
        assert len(site.dovecot.list_queued_reports()) == 2
        site.daemon.start()
        wait_until(lambda: not site.dovecot.list_queued_reports(), 90)
    assert site.list_report_labels("erin") == [False]
