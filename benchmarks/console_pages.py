"""The daemon's CPU time for each page of the console, on a small site and on one ten times as large."""

import argparse
import base64
import contextlib
import io
import random
import tempfile
from collections.abc import Callable
from pathlib import Path

import httpx

from benchmarks.large_store import fill_store
from benchmarks.side_by_side.processes import read_tree_cpu_seconds
from filterd.config.settings import Settings
from filterd.delivery.links import RecipientLinks
from filterd.feedback.service import ReportService
from filterd.store import open_store
from filterd.store.recipient_lists import RecipientListRepository
from filterd.store.store import Store
from testkit.daemon import Daemon
from testkit.samples import build_message, build_spam
from testkit.stored_mail import hold_message
from testkit.waiting import wait_until
from testkit.web_client import PASSWORD, create_client, log_in, press_button

_MAILBOX = "user7@site7.example"
_REPETITIONS = 5


def _fill_site(store: Store, settings: Settings, scale: int) -> dict[str, str]:
    """Return the path of each page to measure."""
    with contextlib.redirect_stdout(io.StringIO()):
        _, verdict_id = fill_store(store, 1000 * scale, 30_000 * scale)
    store.history.index_blocks(1000 * scale)
    ReportService(store, settings).submit_reports(map(build_spam, range(100 * scale)), "spam", _MAILBOX)
    for number in range(50 * scale):
        RecipientListRepository(store.database).set_entry(_MAILBOX, f"sender{number}.example", "block")
    shared_id = hold_message(store, build_spam(), to=[f"{number}@example.org" for number in range(100 * scale)])
    content = base64.encodebytes(random.Random(0).randbytes(1_500_000 * scale)).decode()
    text = build_spam().decode().partition("\r\n\r\n")[2] * 20 * scale
    part_headers = "Content-Type: application/octet-stream\nContent-Transfer-Encoding: base64"
    body = f"--b\n\n{text}\n--b\n{part_headers}\n\n{content}--b--"
    large_id = hold_message(store, build_message(body.replace("\r", ""), "multipart/mixed; boundary=b"))
    own_page = f"/release?token={RecipientLinks(store, settings).create_token(_MAILBOX)}"
    return {
        "Overview": "/",
        "History": "/history",
        "History, one recipient": f"/history?recipient={_MAILBOX}",
        "History, free text": "/history?query=sender777",
        "Quarantine": "/quarantine",
        "Quarantine, free text": "/quarantine?query=sender777",
        "Message in the history": f"/message?id={verdict_id}",
        "Message for 100 or 1,000 recipients": f"/message?id={shared_id}",
        "Message of 2 or 20 MB": f"/message?id={large_id}",
        "Reports": "/reports",
        "Lists": f"/lists?recipient={_MAILBOX}",
        "Health": "/health",
        "Self-service, held mail": own_page,
        "Self-service, recent mail": f"{own_page}&view=history",
    }


def measure_site(scale: int) -> dict[str, float]:
    """Milliseconds for each page."""
    with tempfile.TemporaryDirectory() as directory:
        settings = Settings(state=Path(directory, "state"))
        with contextlib.closing(open_store(settings)) as store:
            paths = _fill_site(store, settings, scale)
        with (
            Daemon(directory, web={"password": PASSWORD}) as daemon,
            create_client(f"http://127.0.0.1:{daemon.ports['http']}") as client,
        ):

            def measure_request(send_request: Callable[[], httpx.Response], repetitions: int) -> float:
                """The minimum, because the daemon's background tasks only add to it."""
                durations = []
                for _ in range(repetitions):
                    start = read_tree_cpu_seconds(daemon.process.pid)
                    send_request().raise_for_status()
                    durations.append(read_tree_cpu_seconds(daemon.process.pid) - start)
                return 1000 * min(durations)

            log_in(client)
            wait_until(lambda: daemon.scrape_metrics()["filterd_learner_pending_reports"] == 0, 120)
            results = {
                name: measure_request(lambda path=path: client.get(path), _REPETITIONS) for name, path in paths.items()
            }
            confirmation = press_button(client, client.get("/quarantine"), "Delete", scope="all")
            label = f"Delete {1000 * scale + 2:,} messages"
            return results | {
                "Delete all matches": measure_request(lambda: press_button(client, confirmation, label), 1)
            }


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    small, large = measure_site(1), measure_site(10)
    print("| Page | 30,000 verdicts, 1,000 held | 300,000 verdicts, 10,000 held |\n|---|---|---|")
    for name in small:
        print(f"| {name} | {small[name]:,.0f} ms | {large[name]:,.0f} ms |")


if __name__ == "__main__":
    main()
