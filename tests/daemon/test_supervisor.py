"""Starting, reloading, stopping, and what happens when a worker dies."""

import contextlib
import os
import signal
import smtplib
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from testkit import faulty_daemon
from testkit.daemon import Daemon, send_over_smtp, strip_result_headers
from testkit.programs import run_filterd
from testkit.samples import GTUBE, build_ham, build_message
from testkit.sink import Sink
from testkit.waiting import is_listening, wait_until


@pytest.fixture(scope="module")
def faulty_site(tmp_path_factory):
    options = {"command": faulty_daemon.COMMAND, "env": faulty_daemon.ENVIRONMENT, "limits": {"hang_seconds": 2}}
    with Sink() as sink, Daemon(tmp_path_factory.mktemp("fragile"), relay=sink.port, workers=2, **options) as daemon:
        yield daemon, sink


@pytest.mark.parametrize(("fault", "padding"), [("crash", 0), ("hang", 200_000)])
def test_a_message_that_has_twice_stopped_its_worker_is_delivered_unscanned(faulty_site, fault, padding):
    daemon, sink = faulty_site
    for attempt in range(3):
        raw = b"Received: by attempt%d.example\r\n" % attempt + build_message(f"POISON {fault}" + " " * padding)
        if attempt < 2:
            restart_count = daemon.read_log().count("starting another")
            with pytest.raises(smtplib.SMTPServerDisconnected):
                daemon.send(raw)
            wait_until(lambda restart_count=restart_count: daemon.read_log().count("starting another") > restart_count)
    assert daemon.send(raw)[0] == 250
    assert strip_result_headers(sink.messages[-1].raw) == raw
    assert b"tests=UNSCANNED" in sink.messages[-1].raw
    assert daemon.scrape_metrics()['filterd_unscanned_total{reason="crash"}'] >= 1


def test_a_message_that_cannot_be_scored_is_delivered_and_marked(faulty_site):
    daemon, sink = faulty_site
    assert daemon.send(b"X-Spam-Flag: YES\r\n" + build_message("POISON raise"))[0] == 250
    assert strip_result_headers(sink.messages[-1].raw) == build_message("POISON raise")
    assert b"tests=UNSCANNED" in sink.messages[-1].raw
    assert "cannot score a message: RecursionError" in daemon.read_log()


def test_hung_workers_are_replaced_and_counters_persist(faulty_site):
    daemon, _ = faulty_site
    wait_until(lambda: daemon.scrape_metrics()["filterd_workers"] == 2)
    daemon.send(build_ham())
    before, stopped_pids = daemon.scrape_metrics(), daemon.get_worker_pids()
    for pid in stopped_pids:
        os.kill(pid, signal.SIGSTOP)
    assert daemon.send(build_ham())[0] == 250
    wait_until(lambda: not set(stopped_pids) & set(daemon.get_worker_pids()))
    after = daemon.scrape_metrics()
    assert after["filterd_worker_restarts_total"] - before["filterd_worker_restarts_total"] >= 2
    assert after['filterd_messages_total{action="deliver"}'] - before['filterd_messages_total{action="deliver"}'] == 1


def test_model_reloads_while_a_connection_is_open(tmp_path, trained_state):
    models = tmp_path / "state/models"
    model_id = (trained_state / "models/active").read_text().split()[-1]
    with (
        Sink() as sink,
        Daemon(tmp_path, relay=sink.port) as daemon,
        contextlib.closing(daemon.connect_smtp()) as client,
    ):

        def get_model_id():
            assert send_over_smtp(client, build_ham())[0] == 250
            return sink.messages[-1].raw.partition(b"model=")[2].split()[0].decode()

        assert get_model_id().startswith("starter")
        models.mkdir(exist_ok=True)
        (models / f"{model_id}.model").write_bytes((trained_state / f"models/{model_id}.model").read_bytes())
        (models / "active").write_text(model_id)
        wait_until(lambda: get_model_id() == model_id)
        assert any(f'model="{model_id}"' in name for name in daemon.scrape_metrics())

        (models / "bad.model").write_bytes(b"not a model")
        (models / "next").write_text(f"{model_id}\nbad")
        (models / "next").replace(models / "active")
        wait_until(lambda: daemon.scrape_metrics()['filterd_reload_failures_total{what="model"}'] == 1)
        assert get_model_id() == model_id


def test_sighup_applies_a_valid_file_and_rejects_an_invalid_one(tmp_path, state):
    with Sink() as old, Sink() as new, Daemon(tmp_path, relay=old.port, state=state, workers=2) as daemon:
        daemon.send(build_ham())
        daemon.reload(relay=f"127.0.0.1:{new.port}", policy={"tag_only": True}, workers=3)
        assert "restart to change workers" in daemon.read_log()
        daemon.config.write_text("policy:\n  tag_onyl: false\n")
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "filterd.yaml:2: policy: unknown key `tag_onyl`" in daemon.read_log())
        clients = [daemon.connect_smtp() for _ in range(4)]
        assert all("action=tag" in send_over_smtp(client, build_message(GTUBE))[1] for client in clients)
        assert (len(old.messages), len(new.messages)) == (1, 4)
        assert daemon.scrape_metrics()['filterd_reload_failures_total{what="config"}'] == 1


def test_sigterm_finishes_the_message_in_progress(tmp_path):
    arrived, resume = threading.Event(), threading.Event()

    def block_at_end_of_data(step, line):
        if step == ".":
            arrived.set()
            resume.wait(60)

    with (
        Sink(answer=block_at_end_of_data) as sink,
        Daemon(tmp_path, relay=sink.port) as daemon,
        ThreadPoolExecutor() as pool,
    ):
        idle = daemon.connect_smtp()
        sending = pool.submit(daemon.send, build_ham())
        assert arrived.wait(60)
        assert (daemon.get("/healthz")[0], daemon.get("/readyz")[0]) == (200, 200)
        daemon.process.terminate()
        assert idle.getreply()[0] == 421
        assert (daemon.get("/healthz")[0], daemon.get("/readyz")[0]) == (200, 503)
        assert not is_listening(daemon.ports["smtp"])
        resume.set()
        code, text = sending.result()
        assert (code, daemon.process.wait(60)) == (250, 0)
    with contextlib.closing(sqlite3.connect(daemon.state / "store.sqlite")) as store:
        assert store.execute("SELECT id FROM history").fetchone()[0] in text


def test_workers_do_not_outlive_a_killed_supervisor(tmp_path):
    with Daemon(tmp_path, workers=2) as daemon:
        daemon.process.kill()
        wait_until(lambda: not any(map(is_listening, daemon.ports.values())))


@pytest.mark.parametrize("is_abstract", [False, True])
def test_systemd_is_notified_of_each_state_change(tmp_path_factory, is_abstract):
    directory = tmp_path_factory.mktemp("n")
    name = f"{'@' * is_abstract}{directory}/notify"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(name.replace("@", "\0"))
        systemd.settimeout(60)

        def receive_state_change():
            return next(text for text in iter(lambda: systemd.recv(200), None) if text != b"WATCHDOG=1")

        with Daemon(directory, env={"NOTIFY_SOCKET": name, "WATCHDOG_USEC": "2000000"}) as daemon:
            assert [systemd.recv(200) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
            daemon.process.send_signal(signal.SIGHUP)
            assert receive_state_change().startswith(b"RELOADING=1\nMONOTONIC_USEC=")
            assert receive_state_change() == b"READY=1"
            daemon.process.terminate()
            assert receive_state_change() == b"STOPPING=1"


def test_error_names_the_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        address = f"127.0.0.1:{occupied_socket.getsockname()[1]}"
        result = run_filterd("serve", "--state", tmp_path, "--spamd", address, check=False)
    assert result.returncode == 1
    assert f"cannot listen for spamd on {address}: Address already in use" in result.stderr


def test_the_demo_tags_its_spam_and_passes_its_good_mail():
    actions = [line.split()[:2] for line in run_filterd("demo").stdout.splitlines()[3:8]]
    assert [action for _, action in actions] == ["deliver", "deliver", "tag", "tag", "tag"], actions
