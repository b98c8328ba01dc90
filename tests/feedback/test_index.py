from filterd.feedback import index
from filterd.feedback.corrections import Corrections
from filterd.feedback.fingerprint import Fingerprint
from filterd.mail.message import parse_message
from filterd.store.records import ReportRecord
from testkit.samples import build_ham, build_spam


def build_reports(raws, label):
    for revision, message in enumerate(map(parse_message, raws)):
        fingerprint = Fingerprint.from_message(message, label == "spam").serialize()
        yield ReportRecord(message.identity, "", label, revision, 0, fingerprint)


def find_correction(corrections, raw):
    return corrections.find_matches(parse_message(raw)).get_correction(None)


def test_senders_of_one_template_do_not_displace_each_other():
    senders = [f"orders@shop{number}.example" for number in range(10)]
    raws = [build_ham(1, from_=sender, to=f"user{number}@example.org") for sender in senders for number in range(20)]
    for label in ("ham", "spam"):
        corrections = Corrections(build_reports(raws, label))
        found = {find_correction(corrections, build_ham(1, from_=sender)) for sender in senders}
        assert found == {(label == "spam", label == "spam", True)}


def test_a_flood_of_alike_reports_is_evicted_before_older_distinct_ones(monkeypatch):
    monkeypatch.setattr(index, "_MAX_INDEX_BYTES", 50_000)
    flood = [build_spam(2, from_=f"a@host{number}.example") for number in range(200)]
    corrections = Corrections(build_reports([build_spam(1), *flood], "spam"))
    assert find_correction(corrections, build_spam(1, to="other@example.org"))
    assert find_correction(corrections, flood[100]).may_hold
    assert not find_correction(corrections, build_spam(2, from_="a@host100.example", to="other@example.org")).may_hold
