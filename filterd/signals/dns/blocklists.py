"""DNS blocklists of client addresses and of domains (RFC 5782)."""

import contextlib
import time
from collections.abc import Callable, Iterable

from filterd.common.ip_addresses import IpAddress
from filterd.signals.dns.resolver import DnsUnavailableError, Records, Resolver

_RETEST_SECONDS = 600
_RETEST_AFTER_TIMEOUT_SECONDS = 10
# RFC 5782 section 5: an entry that every list must have, and one that none may have.
_IP_TEST_POINTS = ("2.0.0.127", "1.0.0.127")
_DOMAIN_TEST_POINTS = ("test", "invalid")
# Lists answer with these when they refuse a resolver, a volume or a kind of query.
_ERROR_CODES = frozenset({"127.0.0.0", "127.0.0.1", "127.0.0.255", "127.0.1.255"})
_ERROR_PREFIX = "127.255.255."


def is_listing(records: Records) -> bool:
    """An address outside 127.0.0.0/8 comes from an expired zone or from a resolver that rewrites NXDOMAIN."""
    return bool(records) and all(
        record.startswith("127.") and record not in _ERROR_CODES and not record.startswith(_ERROR_PREFIX)
        for record in records
    )


def format_ip_entry(address: IpAddress) -> str:
    return address.reverse_pointer.rsplit(".", 2)[0]


class Blocklist:
    """A list is used only while it passes its test points."""

    def __init__(
        self, zone: str, is_ip_list: bool, resolver: Resolver, on_change: Callable[[Blocklist], object]
    ) -> None:
        self.zone = zone
        self.is_enabled: bool | None = None  # None until the test points have answered
        self.problem = ""
        self._test_points = _IP_TEST_POINTS if is_ip_list else _DOMAIN_TEST_POINTS
        self._resolver = resolver
        self._on_change = on_change
        self._next_test_time = 0.0

    @property
    def is_test_due(self) -> bool:
        return time.monotonic() >= self._next_test_time

    def start_queries(self, entries: Iterable[str]) -> None:
        if self.is_enabled is not False:
            for entry in (*(() if self.is_enabled else self._test_points), *entries):
                self._resolver.start_query(f"{entry}.{self.zone}", "A")

    async def find_listed_entry(self, entries: Iterable[str], deadline: float) -> str | None:
        if self.is_enabled is None:
            await self.check_test_points(deadline)
        for entry in entries if self.is_enabled else ():
            with contextlib.suppress(DnsUnavailableError):
                if is_listing(await self._resolver.resolve(f"{entry}.{self.zone}", "A", deadline)):
                    return entry
        return None

    async def check_test_points(self, deadline: float) -> None:
        listed_name, unlisted_name = (f"{entry}.{self.zone}" for entry in self._test_points)
        try:
            listed = await self._resolver.resolve(listed_name, "A", deadline)
            unlisted = await self._resolver.resolve(unlisted_name, "A", deadline)
        except DnsUnavailableError as error:
            self._set_problem(str(error), _RETEST_AFTER_TIMEOUT_SECONDS)
            return
        problem = ""
        if not is_listing(listed):
            problem = (
                f"its test point {listed_name} must be listed, but the answer is {', '.join(listed) or 'NXDOMAIN'}"
            )
        elif is_listing(unlisted):
            problem = f"its test point {unlisted_name} must not be listed, but the answer is {', '.join(unlisted)}"
        self._set_problem(problem, _RETEST_SECONDS)

    def _set_problem(self, problem: str, retest_seconds: float) -> None:
        self._next_test_time = time.monotonic() + retest_seconds
        was_enabled = self.is_enabled
        self.is_enabled, self.problem = not problem, problem
        if self.is_enabled != was_enabled:
            self._on_change(self)
