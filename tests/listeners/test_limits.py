"""Unwelcome, slow and heavy clients, and a store or a disk that fails."""

import contextlib
import re
import resource
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from testkit.daemon import Daemon, build_spamd_request, exchange_bytes, strip_result_headers
from testkit.milter import MilterClient
from testkit.samples import GTUBE, build_ham, build_message
from testkit.sink import Sink
from testkit.waiting import wait_until

LISTENERS = ("smtp", "milter", "spamd", "http")


def connect_client(daemon, listener, source="127.0.0.1"):
    return socket.create_connection(("127.0.0.1", daemon.ports[listener]), 60, (source, 0))


def read_all(client):
    with client:
        return b"".join(iter(lambda: client.recv(1 << 16), b""))


def get_peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) >> 10


@pytest.fixture(scope="module")
def strict_daemon(tmp_path_factory):
    limits = {"connections": 3, "idle_seconds": 1, "milter_idle_seconds": 1, "relay_seconds": 1}
    directory = tmp_path_factory.mktemp("strict")
    with Sink() as sink, Daemon(directory, LISTENERS, sink.port, clients=["127.0.0.1"], limits=limits) as daemon:
        yield daemon, sink


@pytest.mark.parametrize(("listener", "start"), [("smtp", b"421 "), ("spamd", b"SPAMD/1.1 75 "), ("milter", b"")])
def test_only_listed_clients_may_connect(strict_daemon, listener, start):
    assert read_all(connect_client(strict_daemon[0], listener, "127.0.0.2")).startswith(start)
    assert f"via={listener} reason=client: 127.0.0.2 is not among" in strict_daemon[0].read_log()


def test_too_many_connections_are_turned_away_and_idle_ones_cut_off(strict_daemon):
    daemon, _ = strict_daemon
    *idle, extra = [connect_client(daemon, "smtp") for _ in range(4)]
    others = [connect_client(daemon, "spamd"), connect_client(daemon, "milter")]
    idle[0].sendall(b"HELO a\r\nMAIL FROM:<>\r\nRCPT TO:<a@b>\r\nDATA\r\nSubject: slow")
    assert read_all(extra) == b"421 4.3.2 Too many connections (limit 3)\r\n"
    assert all(read_all(client).endswith(b"421 4.3.2 Timed out\r\n") for client in idle)
    assert [read_all(client) for client in others] == [b"SPAMD/1.1 75 Timed out\r\n", b""]


def test_a_stalled_next_hop_is_a_4xx(strict_daemon):
    daemon, sink = strict_daemon
    go_on = threading.Event()
    sink.answer = lambda step, line: step == "." and go_on.wait(60) and "451 Late"
    assert daemon.send(build_ham())[0] == 451
    go_on.set()
    assert "did not answer in 1 s" in daemon.read_log()


def test_idle_and_half_sent_connections_do_not_starve_the_rest(daemon, sink):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with contextlib.ExitStack() as clients:
        for number in range(1000):
            clients.enter_context(connect_client(daemon, LISTENERS[number % 3])).sendall(b"\0\0" * (number % 2))
        assert daemon.send(build_ham())[0] == 250


def test_many_large_messages_take_turns_in_memory(tmp_path):
    raw = build_ham() + (b"x" * 998 + b"\r\n") * 16_000
    request = build_spamd_request("PROCESS", raw)
    with Daemon(tmp_path, ["spamd"]) as daemon, ThreadPoolExecutor(20) as pool:
        clients = [connect_client(daemon, "spamd") for _ in range(20)]
        list(pool.map(lambda client: client.sendall(request), clients))
        # None of them reads its reply yet.
        wait_until(lambda: daemon.read_log().count("via=spamd") == 20, 120)
        assert get_peak_megabytes(daemon.get_worker_pids()[0]) < 20 * 16
        assert all(strip_result_headers(read_all(client).partition(b"\r\n\r\n")[2]) == raw for client in clients)


def test_while_the_store_fails_good_mail_flows_and_spam_is_deferred(tmp_path, state):
    for file in state.glob("store.sqlite*"):
        file.unlink()
    (state / "store.sqlite").mkdir()
    with Sink() as sink, Daemon(tmp_path, LISTENERS, sink.port, state) as daemon:
        assert (daemon.send(build_ham())[0], daemon.send(build_message(GTUBE))[0]) == (250, 451)
        with MilterClient(daemon.ports["milter"]) as client:
            assert client.send(build_message(GTUBE))[0][1].startswith(b"451 ")
        metrics = daemon.scrape_metrics()
        assert (metrics["filterd_store_up"], metrics['filterd_deferrals_total{reason="store"}']) == (0, 2)
        assert "filterd_false_positives_total" not in metrics
        assert daemon.get("/readyz")[0] == 200

        (state / "store.sqlite").rmdir()
        assert "action=quarantine" in daemon.send(build_message(GTUBE))[1]
        daemon.reload(quarantine={"max_megabytes": 0})
        assert "action=tag" in daemon.send(build_message(GTUBE, subject="No room"))[1]
        assert b"X-Spam-Flag: YES" in sink.messages[-1].raw


def test_a_large_message_that_the_disk_cannot_take_is_deferred(daemon, sink):
    raw = build_ham() + b"x\r\n" * 1_000_000
    [worker] = daemon.get_worker_pids()
    unlimited = resource.prlimit(worker, resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))
    try:
        assert daemon.send(raw)[0] == 451
        assert exchange_bytes(daemon.ports["spamd"], build_spamd_request("CHECK", raw)).startswith(b"SPAMD/1.1 75 ")
    finally:
        resource.prlimit(worker, resource.RLIMIT_FSIZE, unlimited)
    assert daemon.send(raw)[0] == 250
