"""Fill a daemon with sample mail, and save screenshots of its pages. docs/images/web.png is overview.png."""

import argparse
import contextlib
import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By

from filterd.config.settings import Settings
from filterd.delivery.links import RecipientLinks
from filterd.feedback.service import ReportService
from filterd.store import open_store
from filterd.store.records import SearchFilter, get_id_prefix
from filterd.store.store import Store
from testkit.browser import set_screen, start_chromium
from testkit.daemon import Daemon
from testkit.programs import run_filterd
from testkit.samples import build_ham, build_message, build_spam, write_sample_directories
from testkit.sink import Sink
from testkit.waiting import wait_until
from testkit.web_client import PASSWORD

_OFFICE, _SALES, _POSTMASTER = (f"{name}@example.com" for name in ("office", "sales", "postmaster"))
_PHISHING = """<p>Dear customer, your account is suspended. Verify your account now to claim your cash bonus.</p>
<a href="http://192.0.2.7/login">https://bank.example/login</a>"""
_SAMPLES = (
    (build_ham(1, from_="Library <library@example.org>", subject="Your reserved book has arrived"), [_OFFICE]),
    (build_spam(2, from_="claims@lottery.example", subject="You have won £850,000"), [_SALES]),
    (build_ham(3, from_="billing@hosting.example", subject="Invoice for December"), [_OFFICE]),
    (build_spam(4, from_="offers@deals.example", subject="Last chance: 70% off everything"), [_SALES, _OFFICE]),
    (build_ham(5, from_="choir@lists.example.org", subject="Re: Rehearsal moved to Thursday"), [_OFFICE]),
    (build_spam(7, from_="seo@rankings.example", subject="Your site on page one"), [_POSTMASTER]),
    (build_ham(6, from_="builds@example.org", subject="Nightly build passed"), [_SALES]),
    (
        build_message(
            _PHISHING, "text/html", from_="Security <alert@account-check.example>", subject="Verify your account"
        ),
        [_POSTMASTER, _OFFICE],
    ),
)


def _add_earlier_traffic(store: Store) -> None:
    """Copy the sample verdicts back over 30 days, with more mail in the daytime."""
    chance, now = random.Random(0), time.time()
    templates = [trace.verdict for trace in store.history.iterate_traces(SearchFilter())]
    verdicts = []
    for age_hours in range(30 * 24, 0, -1):
        is_daytime = 7 <= time.localtime(now - age_hours * 3600).tm_hour < 18
        for template in chance.choices(
            templates, k=chance.randrange(25, 45) if is_daytime else chance.randrange(8, 16)
        ):
            verdict_id = f"{get_id_prefix(now - age_hours * 3600)}{chance.getrandbits(36):09x}"
            verdicts.append(replace(template, id=verdict_id, identity=verdict_id))
    store.history.write_verdicts(verdicts)


@contextlib.contextmanager
def run_sample_site(directory: Path) -> Iterator[tuple[Daemon, Store]]:
    ham, spam = write_sample_directories(directory, ham_count=1000, spam_count=300, first=1000)
    run_filterd("train", "--state", directory / "state", "--ham", ham, "--spam", spam)
    settings = Settings(state=directory / "state")
    with (
        Sink() as sink,
        Daemon(directory, relay=sink.port, web={"password": PASSWORD}) as daemon,
        contextlib.closing(open_store(settings)) as store,
    ):
        for raw, recipients in _SAMPLES:
            daemon.send(raw, recipients=recipients)
        wait_until(lambda: store.history.find_page(SearchFilter(), 1).match_count == len(_SAMPLES))
        _add_earlier_traffic(store)
        daemon.run("quarantine", "release", "--all", "--sender", "offers@deals.example", "--recipient", _SALES)
        ReportService(store, settings).submit_report(_SAMPLES[2][0], "spam", _OFFICE)
        yield daemon, store


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--only", metavar="PAGE", help="one page, such as overview")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as name,
        run_sample_site(Path(name)) as (daemon, store),
        start_chromium() as browser,
    ):
        url = f"http://127.0.0.1:{daemon.ports['http']}"
        browser.get(url)
        browser.find_element(By.NAME, "password").send_keys(PASSWORD, Keys.ENTER)
        wait_until(lambda: "Log out" in browser.page_source)
        held_id = store.quarantine.find_ids(SearchFilter(recipient=_OFFICE))[-1]
        own_page = f"release?token={RecipientLinks(store, Settings()).create_token(_OFFICE)}"
        paths = {name: name for name in ("history", "quarantine", "reports", "health")}
        paths |= {"overview": "", "message": f"message?id={held_id}", "lists": f"lists?recipient={_OFFICE}"}
        paths |= {"own": own_page, "own-message": f"{own_page}&id={held_id}"}
        for suffix, width, height in (("", 1200, 900), ("-phone", 380, 1300)):
            set_screen(browser, width, height, mobile=bool(suffix))
            for page_name, path in paths.items():
                if arguments.only in (None, page_name):
                    browser.get(f"{url}/{path}")
                    browser.save_screenshot(arguments.output_directory / f"{page_name}{suffix}.png")


if __name__ == "__main__":
    main()
