"""A caching stub resolver whose callers wait only until their message's deadline."""

import asyncio
import contextlib
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dns.asyncresolver
import dns.exception
import dns.name
import dns.rdatatype
import dns.resolver
from dns.nameserver import Do53Nameserver

from filterd.common.domains import MAX_DOMAIN_LENGTH, get_registrable_domain

_MAX_CACHE_ENTRIES = 20_000
_MAX_CACHE_BYTES = 8_000_000
_RECORD_OVERHEAD_BYTES = 50
_MAX_PENDING_QUERIES = 500  # each has a socket
_MAX_PENDING_QUERIES_PER_ZONE = 100
_MIN_TTL_SECONDS = 1
_MAX_TTL_SECONDS = 3600
_NEGATIVE_TTL_SECONDS = 60
_FAILURE_TTL_SECONDS = 5
_RETRY_SECONDS = 0.02
_EDNS_PAYLOAD_BYTES = 1232

type Records = tuple[str, ...]
type _Question = tuple[str, str]


class DnsUnavailableError(Exception):
    """A lookup timed out or failed, so it is unknown whether the records exist."""


class _CacheEntry(NamedTuple):
    expires_at: float
    records: Records | None  # None after a failure
    size: int


class Resolver:
    """Concurrent lookups of one name share a query. Use an instance from one event loop at a time."""

    def __init__(
        self, nameservers: Sequence[tuple[str, int]], timeout: float, count_query: Callable[[str], object]
    ) -> None:
        """Without `nameservers`, use those in /etc/resolv.conf. `count_query` gets each query's result."""
        self._count_query = count_query
        self._resolver = dns.asyncresolver.Resolver(configure=False)
        if nameservers:
            self._resolver.nameservers = [Do53Nameserver(address, port) for address, port in nameservers]
        else:
            # Without a usable file, every lookup fails: the results are unknown, and mail still flows.
            with contextlib.suppress(dns.resolver.NoResolverConfiguration):
                self._resolver.read_resolv_conf("/etc/resolv.conf")
        self._resolver.use_edns(0, 0, _EDNS_PAYLOAD_BYTES)
        self._resolver.lifetime = timeout
        # Leave time to ask a second server, or to repeat a lost query.
        self._resolver.timeout = timeout * 0.6
        self._cache: OrderedDict[_Question, _CacheEntry] = OrderedDict()
        self._cache_bytes = 0
        self._pending: dict[_Question, asyncio.Task[None]] = {}
        self._pending_by_zone: Counter[str] = Counter()

    def get_cached(self, name: str, record_type: str) -> Records | None:
        """Return the unexpired answer, or None if a query is needed. Raise DnsUnavailableError for a recent failure."""
        if len(name) > MAX_DOMAIN_LENGTH:  # it cannot exist, and must not fill the cache
            return ()
        entry = self._cache.get((name, record_type))
        if entry is None or entry.expires_at < time.monotonic():
            return None
        if entry.records is None:
            raise DnsUnavailableError(f"the {record_type} lookup of {name} failed")
        return entry.records

    def start_query(self, name: str, record_type: str) -> asyncio.Task[None] | None:
        """Start a query unless it is cached or over a limit, so that a later `resolve` waits less."""
        question = name, record_type
        if task := self._pending.get(question):
            return task
        entry = self._cache.get(question)
        if len(name) > MAX_DOMAIN_LENGTH or (entry and entry.expires_at >= time.monotonic()):
            return None
        # One sender's unresponsive zone must not use up the queries of all others.
        zone = get_registrable_domain(name)
        if len(self._pending) >= _MAX_PENDING_QUERIES or self._pending_by_zone[zone] >= _MAX_PENDING_QUERIES_PER_ZONE:
            return None
        self._pending_by_zone[zone] += 1
        task = self._pending[question] = asyncio.create_task(self._query_and_cache(question, zone))
        return task

    async def resolve(self, name: str, record_type: str, deadline: float) -> Records:
        """Return the records, which are empty if the name or type does not exist. `deadline` is in monotonic time."""
        while (records := self.get_cached(name, record_type)) is None:
            if (remaining_seconds := deadline - time.monotonic()) <= 0:
                raise DnsUnavailableError(f"the {record_type} lookup of {name} timed out")
            if task := self.start_query(name, record_type):
                await asyncio.wait([task], timeout=remaining_seconds)
            else:
                await asyncio.sleep(_RETRY_SECONDS)
        return records

    async def _query_and_cache(self, question: _Question, zone: str) -> None:
        try:
            records, ttl, result = await self._query(*question)
        finally:
            del self._pending[question]
            self._pending_by_zone[zone] -= 1
            if not self._pending_by_zone[zone]:
                del self._pending_by_zone[zone]
        self._count_query(result)
        if previous := self._cache.pop(question, None):
            self._cache_bytes -= previous.size
        size = sum(len(record) + _RECORD_OVERHEAD_BYTES for record in records or ())
        entry = self._cache[question] = _CacheEntry(time.monotonic() + ttl, records, size)
        self._cache_bytes += entry.size
        while len(self._cache) > _MAX_CACHE_ENTRIES or self._cache_bytes > _MAX_CACHE_BYTES:
            self._cache_bytes -= self._cache.popitem(last=False)[1].size

    async def _query(self, name: str, record_type: str) -> tuple[Records | None, float, str]:
        """Return the records, their time to live, and the metric's `result` label."""
        try:
            query_name = dns.name.Name([*name.encode(errors="replace").split(b"."), b""])
        except dns.exception.DNSException:  # an empty label, or a name that is too long to exist
            return (), _NEGATIVE_TTL_SECONDS, "answered"
        try:
            answer = await self._resolver.resolve(query_name, record_type, raise_on_no_answer=False)
        except dns.resolver.NXDOMAIN:
            return (), _NEGATIVE_TTL_SECONDS, "answered"
        except dns.exception.Timeout:
            return None, _FAILURE_TTL_SECONDS, "timeout"
        except dns.exception.DNSException, OSError:
            return None, _FAILURE_TTL_SECONDS, "error"
        if not answer.rrset:
            return (), _NEGATIVE_TTL_SECONDS, "answered"
        # With a TTL of 0, the message that asked must still find the answer.
        ttl = min(max(answer.chaining_result.minimum_ttl, _MIN_TTL_SECONDS), _MAX_TTL_SECONDS)
        return tuple(map(_format_record, answer.rrset)), ttl, "answered"


def _format_record(record: Any) -> str:
    match record.rdtype:
        case dns.rdatatype.TXT:
            return b"".join(record.strings).decode("latin-1")
        case dns.rdatatype.MX:
            return str(record.exchange.to_text(omit_final_dot=True))
        case _:
            return str(record.to_text()).removesuffix(".")
