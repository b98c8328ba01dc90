import json

from testkit.daemon import Daemon
from testkit.samples import GTUBE, build_ham, build_message, build_spam
from testkit.sink import Sink
from testkit.waiting import wait_until


def test_every_worker_learns_from_reports_and_samples_only_scored_mail(tmp_path):
    probe = build_ham(99)
    settings = {"workers": 2, "policy": {"block": ["blocked.example"]}}
    with Sink() as sink, Daemon(tmp_path, relay=sink.port, **settings) as daemon:
        clients = [daemon.connect_smtp() for _ in range(2)]
        for raw in (build_message(GTUBE), build_ham(1, from_="a@blocked.example"), build_spam(1)):
            daemon.send(raw)
        wait_until(lambda: daemon.scrape_metrics().get('filterd_learner_examples{source="traffic"}') == 1)

        for number in (2, 3):
            daemon.run("learn", "--spam", "-", input=build_ham(number).decode())
        classified = json.loads(daemon.run("classify", "--json", "-", input=probe.decode()).stdout)
        assert classified["action"] == "tag"

        def has_learnt(client):
            client.sendmail("a@example.com", ["user@example.org"], probe)
            return b"X-Spam-Flag: YES" in sink.messages[-1].raw

        wait_until(lambda: all(map(has_learnt, clients)))
        metrics = daemon.scrape_metrics()
        assert (metrics['filterd_learner_examples{source="reports"}'], metrics["filterd_learner_lag_seconds"]) == (2, 0)
