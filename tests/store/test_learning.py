from contextlib import closing

from filterd.feedback.corrections import load_corrections
from filterd.feedback.online.status import get_learner_status
from filterd.model.scan import scan_message
from filterd.store import open_store
from filterd.store.learning.sampling import TRAFFIC_LIMITS
from filterd.store.records import ReportSearch
from testkit.learning_site import LearningSite
from testkit.samples import build_ham, build_spam


def test_another_host_and_a_command_get_the_same_scores(store, settings):
    site = LearningSite(store, settings)
    site.add_traffic([build_ham(number) for number in range(60)])
    site.report("spam", build_spam(1), build_spam(2))
    site.service.submit_report(build_spam(3), "spam")
    assert get_learner_status(store).pending_reports == 1
    scan = scan_message(build_spam(99), site.model)
    load_corrections(settings, site.model).apply_weights(scan)  # before any snapshot has the last report
    with closing(open_store(settings)) as other_store:
        other_host = LearningSite(other_store, settings)
        other_host.update()
        site.update()
        assert (
            other_host.get_confidences([build_spam(99)]) == site.get_confidences([build_spam(99)]) == [scan.confidence]
        )
    assert scan.learned > 0
    assert get_learner_status(store)[:4] == (3, 60, 0, 0)


def test_one_sender_cannot_fill_the_traffic_sample(store, settings):
    site = LearningSite(store, settings)
    site.add_traffic([build_ham(0), *(build_spam(number, from_="a@example.net") for number in range(60))])
    assert store.learning.count_traffic() == 1 + TRAFFIC_LIMITS["sender"]


def test_withdrawing_a_report_deletes_its_features(store, settings):
    site = LearningSite(store, settings)
    site.report("spam", build_spam(1))
    (report,) = store.reports.search_reports(ReportSearch(), None)
    assert len(list(store.learning.reader.read_report_features([report.identity]))) == 1
    site.report(None, build_spam(1))
    assert list(store.learning.reader.read_report_features([report.identity])) == []
