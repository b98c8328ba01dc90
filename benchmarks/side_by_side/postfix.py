"""End-to-end time through Postfix, from its port to a Maildir."""

import contextlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.side_by_side import clients, ours, processes, rspamd
from benchmarks.side_by_side.figures import Figure
from benchmarks.side_by_side.workload import CORPORA, Workload
from testkit.postfix import Postfix
from testkit.waiting import is_listening, wait_until


def _measure_milliseconds(postfix: Postfix, mail: list[bytes]) -> float:
    """Wall time for each message, until the last is delivered."""
    requests, before = clients.encode_requests("smtp", postfix.port, mail), len(postfix.list_delivered_files())
    start_time = time.perf_counter()
    clients.send_requests("smtp", postfix.port, requests)
    wait_until(
        lambda: len(postfix.list_delivered_files()) == before + len(mail), 120, lambda: postfix.read_log()[-2000:]
    )
    return (time.perf_counter() - start_time) / len(mail) * 1e3


def measure_postfix(workload: Workload) -> Iterator[Figure]:
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        peer = enter(rspamd.run_daemon(workload, "milter"))
        servers = proxied, idle, miltered, _ = [
            enter(Postfix("smtp")),
            enter(Postfix("smtp")),
            enter(Postfix("milter")),
            enter(Postfix("milter", peer.port)),
        ]
        for server in (proxied, miltered):
            enter(ours.run_daemon(workload, server.via, **server.get_daemon_options()))
        copier = (sys.executable, "-I", Path(__file__).with_name("copier.py"), idle.filter_port, idle.relay_port)
        enter(processes.run_in_background(*copier, log=idle.directory / "copier.log"))
        wait_until(lambda: is_listening(idle.filter_port))
        for server in servers:
            _measure_milliseconds(server, workload.warm_up_messages[::3])
        for corpus in CORPORA:
            rounds = [
                [_measure_milliseconds(server, mail) for server in servers]
                for mail in workload.load_test_batches(corpus, 360, 3)
            ]
            by_proxy, by_copier, by_milter, by_rspamd = map(list, zip(*rounds, strict=True))
            yield Figure("Postfix with the SMTP proxy", corpus, "ms", by_proxy, "a do-nothing proxy", by_copier)
            yield Figure("Postfix with the milter", corpus, "ms", by_milter, "rspamd's milter", by_rspamd)
