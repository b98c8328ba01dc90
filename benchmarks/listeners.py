"""What the daemon costs beside the scan itself: CPU a message on each listener, balance, memory, start and stalls."""

import compileall
import contextlib
import resource
import socket
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.corpora import create_parser, list_shuffled_files
from benchmarks.driving import (
    create_trained_state,
    encode_request,
    read_as_crlf,
    read_cpu_seconds,
    read_pss_megabytes,
    run_smtp_sink,
    send_requests,
)
from filterd.config.limits import Limits
from testkit.daemon import Daemon
from testkit.programs import ROOT
from testkit.samples import build_ham

LISTENERS = ("smtp", "milter", "spamd")
CONNECTIONS = 8


@contextlib.contextmanager
def _create_daemon(state: Path, workers: int = 1) -> Iterator[Daemon]:
    """Not yet started. It only tags, so that every message is relayed; holding one is measured on its own."""
    with run_smtp_sink() as relay, tempfile.TemporaryDirectory() as directory:
        yield Daemon(directory, (*LISTENERS, "http"), relay, state, workers=workers, policy={"tag_only": True})


def _measure_send(daemon: Daemon, listener: str, mail: list[bytes]) -> tuple[float, float]:
    """Microseconds a message: the daemon's CPU time, and the part of it that went on scanning."""
    requests = [encode_request(listener, raw) for raw in mail]
    scanning = daemon.scrape_metrics()["filterd_scan_seconds_sum"]
    pids = (daemon.process.pid, *daemon.get_worker_pids())
    before = read_cpu_seconds(*pids)
    send_requests(listener, daemon.ports[listener], requests, CONNECTIONS)
    time.sleep(0.7)  # for the last batch of history
    spent = read_cpu_seconds(*pids) - before
    scanning = daemon.scrape_metrics()["filterd_scan_seconds_sum"] - scanning
    return spent / len(mail) * 1e6, scanning / len(mail) * 1e6


def measure_cost(state: Path, corpora: dict[str, list[bytes]]) -> None:
    with _create_daemon(state) as daemon, daemon:
        _measure_send(daemon, "smtp", corpora["spamassassin"][:200])
        for name, mail in corpora.items():
            for listener in LISTENERS:
                total, scanning = _measure_send(daemon, listener, mail)
                print(
                    f"{name:13} {listener:7} {total:5.0f} µs a message, {total - scanning:4.0f} of them beside the scan"
                )
        daemon.reload(policy={"quarantine_at": 5, "block": ["example.com"]})
        total, scanning = _measure_send(daemon, "smtp", corpora["spamassassin"][:500])
        print(f"{'all held':13} {'smtp':7} {total:5.0f} µs a message, {total - scanning:4.0f} of them beside the scan")


def measure_balance(state: Path, mail: list[bytes]) -> None:
    with _create_daemon(state, workers=2) as daemon, daemon:
        _measure_send(daemon, "smtp", mail[:200])
        for listener in LISTENERS:
            before = [read_cpu_seconds(pid) for pid in daemon.get_worker_pids()]
            total, _ = _measure_send(daemon, listener, mail)
            first, second = (
                read_cpu_seconds(pid) - start_cpu
                for pid, start_cpu in zip(daemon.get_worker_pids(), before, strict=True)
            )
            print(f"two workers   {listener:7} {total:5.0f} µs a message, {first / (first + second):.0%} on the first")


def measure_memory(state: Path, mail: list[bytes], rounds: int) -> None:
    with _create_daemon(state) as daemon, daemon:
        sizes = []
        for number in range(rounds):
            _measure_send(daemon, LISTENERS[number % 3], mail)
            daemon.run("model", "rollback" if number % 2 else "activate", *(() if number % 2 else ("starter",)))
            daemon.reload()
            if number % 2:
                time.sleep(1)
                sizes.append(read_pss_megabytes(daemon.process.pid, *daemon.get_worker_pids()))
        print(
            f"PSS after each {2 * len(mail):,} messages and 2 model reloads:", *(f"{size:.1f}" for size in sizes), "MB"
        )
        with contextlib.ExitStack() as idle:
            for _ in range(1000):
                idle.enter_context(socket.create_connection(("127.0.0.1", daemon.ports["smtp"]))).recv(100)
            total, _ = _measure_send(daemon, "smtp", mail)
            size = read_pss_megabytes(daemon.process.pid, *daemon.get_worker_pids())
            print(f"beside 1,000 idle connections: {total:.0f} µs a message, {size:.1f} MB")


def measure_startup(state: Path, raw: bytes) -> None:
    seconds = []
    for _ in range(5):
        with _create_daemon(state) as daemon:
            start_time = time.perf_counter()
            with daemon:
                daemon.send(raw)
                seconds.append(time.perf_counter() - start_time)
    print(f"start to first verdict: {statistics.median(seconds):.2f} s")


def measure_stalls(state: Path, mail: list[bytes]) -> None:
    large = mail[0] + (b"QUJD" * 19 + b"\r\n") * 320_000
    with _create_daemon(state) as daemon, daemon, ThreadPoolExecutor() as pool:
        _measure_send(daemon, "smtp", mail[:200])
        for listener in LISTENERS:
            port, small = daemon.ports[listener], [encode_request(listener, raw) for raw in mail[:20]]
            sending = pool.submit(send_requests, listener, port, [encode_request(listener, large)] * 4)
            latencies = send_requests(listener, port, small)
            while not sending.done():
                latencies += send_requests(listener, port, small)
            median, worst = statistics.median(latencies) * 1e3, max(latencies) * 1e3
            each = statistics.median(sending.result())
            print(f"25 MB by {listener:7} {each:.2f} s; small mail: median {median:.1f} ms, worst {worst:.0f} ms")


def measure_worst_case(state: Path, raw: bytes) -> None:
    """Messages at the size limit that are made to cost the most to receive, rewrite and relay."""
    size = Limits().message_size - len(raw) - 2
    bodies = {"base64": b"QUJD" * 19 + b"\r\n", "one line": b"x", "bare CR": b"\r", "bare LF and dots": b".a\n"}
    heads = {"headers": b"A: b\r\n", "forged headers": b"X-Spam-:\r\nA:\r\n"}
    with _create_daemon(state) as daemon, daemon:
        _measure_send(daemon, "smtp", [raw])
        for name, pattern in (bodies | heads).items():
            filler = pattern * (size // len(pattern))
            before = read_cpu_seconds(*daemon.get_worker_pids())
            send_requests(
                "smtp", daemon.ports["smtp"], [(filler + raw if name in heads else raw + filler) + b"\r\n.\r\n"]
            )
            print(f"{size >> 20} MiB of {name}: {read_cpu_seconds(*daemon.get_worker_pids()) - before:.2f} s of CPU")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--messages", type=int, default=2000, help="of each corpus")
    parser.add_argument("--rounds", type=int, default=6, help="of mail and a reload, while memory is watched")
    parser.add_argument("--state", type=Path, help="a trained state directory to use, and to fill with history")
    parser.add_argument("--only", choices=("cost", "balance", "memory", "start", "stall", "worst"))
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    compileall.compile_dir(ROOT / "filterd", quiet=1)  # as installing does
    corpora = {
        name: [read_as_crlf(path) for path, _ in list_shuffled_files(arguments.corpora / name)[: arguments.messages]]
        for name in ("spamassassin", "modern")
    }
    mail = corpora["spamassassin"]
    with (
        contextlib.nullcontext(arguments.state) if arguments.state else create_trained_state(arguments.corpora) as state
    ):
        parts = {
            "cost": lambda: measure_cost(state, corpora),
            "balance": lambda: measure_balance(state, mail),
            "memory": lambda: measure_memory(state, mail, arguments.rounds),
            "start": lambda: measure_startup(state, mail[0]),
            "stall": lambda: measure_stalls(state, mail),
            "worst": lambda: measure_worst_case(state, build_ham()),
        }
        for name, part in parts.items():
            if arguments.only in (None, name):
                part()


if __name__ == "__main__":
    main()
