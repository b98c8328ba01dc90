"""Real mail through a private Postfix and filterd: is each message delivered or held, and unaltered? Run it as root.

Postfix itself repairs some mail, so each message also goes in at a port without the filter. That copy is the reference.
"""

import contextlib
import re
import shutil
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.corpora import create_parser, list_shuffled_files
from benchmarks.driving import create_trained_state, read_as_crlf, read_cpu_seconds
from filterd.config.settings import Settings
from filterd.store import open_store
from filterd.store.records import SearchFilter
from testkit.daemon import Daemon, send_over_smtp
from testkit.ports import find_free_port
from testkit.postfix import Delivery, Postfix
from testkit.waiting import wait_until

_SESSIONS = 4
_OWN_HOP = re.compile(rb"\AReceived: .*\n(?:\t.*\n)*")
_FORGED = re.compile(rb"(?im)^X-Spam-[^:\s]*:.*\n(?:[ \t].*\n)*")


def _send_all(postfix: Postfix, port: int, mail: list[bytes]) -> int:
    """The number that Postfix refused. A message's number is its recipient, so nothing is added to the message."""

    def run_session(offset: int) -> int:
        refused = 0
        for number in range(offset, len(mail), _SESSIONS):
            with contextlib.closing(postfix.connect_smtp(port=port)) as client:
                refused += send_over_smtp(client, mail[number], recipients=[f"{number}@example.org"])[0] != 250
        return refused

    with ThreadPoolExecutor(_SESSIONS) as pool:
        refused = sum(pool.map(run_session, range(_SESSIONS)))
    wait_until(
        lambda: not any(path.is_file() for path in _list_queue_files(postfix)),
        1800,
        lambda: str(postfix.list_queue()[:3]),
    )
    return refused


def _list_queue_files(postfix: Postfix) -> list[Path]:
    return [
        path for name in ("incoming", "active", "deferred") for path in (postfix.directory / "queue" / name).rglob("*")
    ]


def _strip_forged_headers(content: bytes) -> bytes:
    head, blank, body = content.partition(b"\n\n")
    return _FORGED.sub(b"", head + blank[:1]) + blank[1:] + body


def measure_delivery(via: str, state: Path, name: str, mail: list[bytes]) -> bool:
    direct = find_free_port()
    with (
        Postfix(via, master=f"127.0.0.1:{direct} inet n - n - - smtpd -o smtpd_milters=") as postfix,
        tempfile.TemporaryDirectory() as directory,
        Daemon(
            directory, state=shutil.copytree(state, Path(directory, "state")), **postfix.get_daemon_options()
        ) as daemon,
        contextlib.closing(open_store(Settings(state=daemon.state))) as store,
    ):
        refused_unfiltered = _send_all(postfix, direct, mail)
        reference = {delivery.recipient: delivery.content for delivery in postfix.take_deliveries()}

        pids = (daemon.process.pid, *daemon.get_worker_pids())
        before = read_cpu_seconds(*pids)
        refused = _send_all(postfix, postfix.port, mail)
        spent = read_cpu_seconds(*pids) - before

        copies, counts = Counter[str](), Counter[str]()
        for delivery in map(Delivery.read, postfix.list_delivered_files()):
            copies[delivery.recipient] += 1
            counts["unscanned" if "confidence=" not in delivery.result else "delivered"] += 1
            counts["altered"] += delivery.content != _strip_forged_headers(reference[delivery.recipient])
        for held in store.quarantine.search_messages(SearchFilter()):
            recipient = held.envelope.recipients[0].address.decode()
            copies[recipient] += 1
            counts["held"] += 1
            raw = store.quarantine.get_raw_message(held.verdict.id) or b""
            counts["altered"] += _OWN_HOP.sub(b"", raw.replace(b"\r\n", b"\n")) != reference[recipient]
        faults = {
            "unscanned": counts["unscanned"],
            "altered": counts["altered"],
            "lost": len(reference.keys() - copies.keys()),
            "duplicated": copies.total() - len(copies),
            "bounced": len(postfix.list_bounces()) + refused - refused_unfiltered,
        }
    print(
        f"{name} by {via}: {len(mail):,} sent, {refused_unfiltered} refused by Postfix even without filterd, "
        f"{counts['delivered']:,} delivered, {counts['held']:,} held, "
        f"{', '.join(f'{count} {fault}' for fault, count in faults.items())}; "
        f"filterd's CPU {spent / len(mail) * 1e3:.2f} ms a message",
        flush=True,
    )
    return not any(faults.values())


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--messages", type=int, default=500, help="of each corpus; 0 is all")
    parser.add_argument("--via", choices=("smtp", "milter"), default="smtp")
    arguments = parser.parse_args()
    results = []
    with create_trained_state(arguments.corpora) as state:
        for name in ("spamassassin", "modern"):
            mail = [
                read_as_crlf(path)
                for path, _ in list_shuffled_files(arguments.corpora / name)[: arguments.messages or None]
            ]
            results.append(measure_delivery(arguments.via, state, name, mail))
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
