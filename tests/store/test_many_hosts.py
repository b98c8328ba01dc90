"""Three daemons on one PostgreSQL, behind one Postfix."""

import contextlib
import itertools
import json
import re
import selectors
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from filterd.config.settings import Settings
from filterd.store import open_store
from testkit.daemon import Daemon
from testkit.postfix import Postfix
from testkit.postgresql import PostgreSQL
from testkit.samples import GTUBE, build_ham, build_message, build_spam, write_sample_directories
from testkit.sink import Sink
from testkit.waiting import wait_until

POLICY = {"quarantine_at": 500}  # GTUBE, whatever the model


class Site(NamedTuple):
    database: PostgreSQL
    store: object
    sink: Sink
    daemons: list

    def header_from(self, daemon, raw):
        assert daemon.send(raw)[0] == 250
        return self.sink.messages[-1].raw.decode()

    def total(self, metric):
        return sum(daemon.scrape_metrics()[metric] for daemon in self.daemons)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with PostgreSQL() as database, Sink() as sink, contextlib.ExitStack() as stack:
        url = database.create_database()
        daemons = [Daemon(tmp_path_factory.mktemp("host"), relay=sink.port, store=url, policy=POLICY) for _ in range(3)]
        for daemon in daemons:
            stack.enter_context(daemon)
        store = stack.enter_context(contextlib.closing(open_store(Settings(store=url))))
        yield Site(database, store, sink, daemons)


def test_a_model_trained_once_serves_on_all(site, tmp_path):
    ham_directory, spam_directory = write_sample_directories(tmp_path)
    site.daemons[0].run("train", "--ham", ham_directory, "--spam", spam_directory)
    [model] = site.store.models.get_activations()
    for daemon in site.daemons:
        wait_until(lambda daemon=daemon: f"model={model}" in site.header_from(daemon, build_ham(500)))
        assert list(daemon.state.rglob("*")) == []


def test_reports_and_releases_reach_all_and_are_counted_once(site):
    first, second, third = site.daemons
    for daemon in site.daemons:
        assert "X-Spam-Flag" not in site.header_from(daemon, build_ham(501))
    first.run("learn", "--spam", "-", input=build_ham(501).decode())
    for daemon in site.daemons:
        wait_until(
            lambda daemon=daemon: (
                daemon.send(build_ham(501, to="bob@example.org")) and "REPORTED_SPAM" in daemon.read_log()
            )
        )

    assert second.send(wanted := build_message(GTUBE, subject="Wanted"))[0] == 250
    [held] = map(json.loads, third.run("quarantine", "list", "--json", "--subject", "wanted").stdout.splitlines())
    third.run("quarantine", "release", held["id"])
    assert site.sink.messages[-1].raw == wanted

    def errors():
        return site.total("filterd_false_positives_total"), site.total("filterd_false_negatives_total")

    wait_until(lambda: errors() == (1, 1))
    first.stop()
    first.start()
    assert errors() == (1, 1)


def test_without_the_database_good_mail_flows_and_the_rest_is_deferred(site):
    site.database.stop()
    try:
        site.daemons[0].stop()
        site.daemons[0].start()
        assert "model=starter" in site.header_from(site.daemons[0], build_ham(502))
        for daemon in site.daemons:
            delivered = site.header_from(daemon, build_ham(502))
            assert daemon.send(build_message(GTUBE, subject="Later"))[0] == 451
            assert daemon.get("/readyz")[0] == daemon.get("/metrics")[0] == 200
    finally:
        site.database.start()
    for number, daemon in enumerate(site.daemons):
        assert daemon.send(build_message(f"{GTUBE} {number}", subject="Later"))[0] == 250
    model = next(reversed(site.store.models.get_activations()), "starter")
    wait_until(lambda: f"model={model}" in site.header_from(site.daemons[0], build_ham(502)))
    wait_until(lambda: site.store.history.get_verdict(re.search(r" id=(\w+)", delivered)[1]))


def test_killing_a_daemon_under_load_loses_nothing(site):
    def numbered(number):
        subject = f"Number {number}."
        return build_message(GTUBE, subject=subject) if number % 3 == 0 else build_spam(number, subject=subject)

    def arrived():
        held = list(site.store.quarantine.iterate_raw_messages())
        everything = b"".join([*held, *(path.read_bytes() for path in postfix.list_delivered_files())])
        return set(map(int, re.findall(rb"Subject: Number (\d+)\.", everything)))

    killed_daemon, count = site.daemons[1], 150
    with (
        run_load_balancer([daemon.ports["smtp"] for daemon in site.daemons]) as port,
        Postfix(filter_port=port) as postfix,
    ):
        for daemon in site.daemons:
            daemon.reload(relay=f"127.0.0.1:{postfix.relay_port}")
        before = killed_daemon.read_log().count(" action=")
        with ThreadPoolExecutor(8) as pool:
            replies = [pool.submit(postfix.send, numbered(number)) for number in range(count)]
            wait_until(lambda: killed_daemon.read_log().count(" action=") >= before + 3, what=postfix.read_log)
            killed_daemon.kill()
        assert {reply.result()[0] for reply in replies} == {250}
        wait_until(lambda: postfix.flush_queue() or not postfix.list_queue(), 120, postfix.read_log)
        assert arrived() == set(range(count))
        assert postfix.list_bounces() == []


@contextlib.contextmanager
def run_load_balancer(ports):
    """A port that hands each connection to the next daemon that takes it, as a load balancer would."""
    rotation = itertools.count()

    class Forwarder(socketserver.BaseRequestHandler):
        def handle(self):
            turn = next(rotation) % len(ports)
            for port in ports[turn:] + ports[:turn]:
                with socket.socket() as daemon:
                    if daemon.connect_ex(("127.0.0.1", port)) == 0:
                        return forward_bytes(self.request, daemon)
            return None

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forwarder) as server:
        server.daemon_threads, server.block_on_close = True, False
        server.socket.listen(128)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def forward_bytes(one, other):
    with selectors.DefaultSelector() as selector, contextlib.suppress(OSError):
        for source, target in ((one, other), (other, one)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(source, selectors.EVENT_READ, target)
        while True:
            for key, _ in selector.select():
                if not (data := key.fileobj.recv(1 << 16)):
                    return
                key.data.sendall(data)
