import re

from prometheus_client.parser import text_string_to_metric_families

from testkit.daemon import Daemon, send_over_smtp
from testkit.programs import ROOT
from testkit.samples import GTUBE, build_ham, build_message
from testkit.sink import Sink
from testkit.waiting import wait_until


def test_counters_are_summed_over_workers_and_error_counts_persist(tmp_path, state):
    with Sink() as sink, Daemon(tmp_path, relay=sink.port, state=state, workers=2) as daemon:
        for index, client in enumerate([daemon.connect_smtp() for _ in range(6)]):
            send_over_smtp(client, build_ham(index))
        daemon.send(build_message(GTUBE))
        metrics = daemon.scrape_metrics()
        assert metrics['filterd_messages_total{action="deliver"}'] == metrics['filterd_score_bucket{le="4.9"}'] == 6
        assert metrics['filterd_messages_total{action="quarantine"}'] == metrics["filterd_quarantine_messages"] == 1
        assert (metrics["filterd_scan_seconds_count"], metrics["filterd_relay_seconds_count"]) == (7, 6)

        daemon.run("quarantine", "release", daemon.list_held_messages()[0]["id"])
        daemon.run("learn", "--spam", "-", input=build_ham(0).decode())
        errors = {"filterd_false_positives_total": 1, "filterd_false_negatives_total": 1}
        wait_until(lambda: errors.items() <= daemon.scrape_metrics().items())
    with Daemon(tmp_path, state=state) as daemon:
        assert errors.items() <= daemon.scrape_metrics().items()


def test_every_metric_is_in_the_manual(daemon):
    families = text_string_to_metric_families(daemon.get("/metrics")[1])
    served = {family.name + "_total" * (family.type == "counter") for family in families}
    assert served == set(re.findall(r"(?m)^\| `(filterd_\w+)", (ROOT / "docs/monitoring.md").read_text()))
