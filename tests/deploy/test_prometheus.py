import json
import math
import re
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest
import yaml

from testkit.daemon import Daemon
from testkit.ports import find_free_port
from testkit.programs import ROOT, require_program
from testkit.samples import GTUBE, build_ham, build_message
from testkit.sink import Sink
from testkit.waiting import is_listening, wait_until

DEPLOY_DIRECTORY = ROOT / "deploy/prometheus"
CASES = Path(__file__).with_name("alerts.yml")
RULES = [
    rule for group in yaml.safe_load((DEPLOY_DIRECTORY / "alerts.yml").read_text())["groups"] for rule in group["rules"]
]
DASHBOARD = json.loads((ROOT / "deploy/grafana/filterd.json").read_text())


def test_each_alert_fires_when_it_should_and_not_otherwise():
    subprocess.run([require_program("promtool"), "check", "config", DEPLOY_DIRECTORY / "prometheus.yml"], check=True)
    subprocess.run([require_program("promtool"), "test", "rules", CASES], check=True)
    assert all(f'alertname="{rule["alert"]}"' in CASES.read_text() for rule in RULES)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """A function that queries a Prometheus server which has scraped a daemon."""
    program, directory, port = require_program("prometheus"), tmp_path_factory.mktemp("prometheus"), find_free_port()
    with (
        Sink() as sink,
        Daemon(directory, relay=sink.port) as daemon,
        httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", trust_env=False, timeout=60) as api,
    ):
        config = yaml.safe_load(
            (DEPLOY_DIRECTORY / "prometheus.yml").read_text().replace("8025", str(daemon.ports["http"]))
        )
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
        shutil.copy(DEPLOY_DIRECTORY / "alerts.yml", directory)

        def query_api(path="query", **parameters):
            reply = api.get(path, params=parameters)
            assert reply.status_code != 400, reply.text
            return reply.json()["data"] if reply.is_success else {"result": []}

        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}"]
        with subprocess.Popen([program, *flags], cwd=directory) as server:
            try:
                wait_until(lambda: is_listening(port) and query_api(query="filterd_store_up == 1")["result"], 90)
                assert [daemon.send(raw)[0] for raw in (build_ham(1), build_ham(2), build_message(GTUBE))] == [250] * 3
                wait_until(lambda: query_api(query="sum(filterd_messages_total) == 3")["result"], 90)
                yield query_api
            finally:
                server.terminate()


def test_prometheus_scrapes_the_daemon_and_finds_each_metric_that_an_alert_uses(prometheus):
    assert prometheus(query='filterd_messages_total{job="filterd",action="deliver"}')["result"][0]["value"][1] == "2"
    used = {name for rule in RULES for name in re.findall(r"filterd_\w+", rule["expr"])}
    assert used <= set(prometheus("label/__name__/values"))
    wait_until(
        lambda: all(rule["health"] == "ok" for group in prometheus("rules")["groups"] for rule in group["rules"])
    )
    assert prometheus(query='ALERTS{alertstate="firing"}')["result"] == []


def test_every_query_of_the_dashboard_gives_numbers(prometheus):
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", DASHBOARD["templating"]["list"][1]["query"]).groups()
    (job,) = prometheus(f"label/{label}/values", **{"match[]": metric})
    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    assert len(queries) >= len(DASHBOARD["panels"]) > 0
    for query in queries:
        series = prometheus(query=query.replace("$job", job).replace("$__rate_interval", "5m"))["result"]
        assert series, query
        assert all(math.isfinite(float(sample["value"][1])) for sample in series), query
