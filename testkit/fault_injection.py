"""Numbered messages through a real Postfix during injected faults, and the outcome of each."""

import contextlib
import itertools
import random
import re
import shutil
import smtplib
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from filterd.config.settings import Settings
from filterd.store import open_store
from filterd.store.records import SearchFilter
from testkit.daemon import Daemon
from testkit.faults import Faults
from testkit.faulty_proxy import FaultyProxy
from testkit.postfix import Delivery, Postfix
from testkit.samples import GTUBE, build_ham
from testkit.waiting import wait_until

_SENDER_COUNT = 4
_FAST_RETRY_PARAMETERS = (
    "minimal_backoff_time = 1s\nmaximal_backoff_time = 2s\nqueue_run_delay = 1s\nenable_long_queue_ids = yes"
)
_DAEMON_SETTINGS = {
    "workers": 2,
    "limits": {"hang_seconds": 2, "relay_seconds": 1},
    "policy": {"recipients": {"lenient@example.org": {"quarantine_at": "never"}}},
}


@dataclass
class FaultRunResult:
    """Counts are per recipient: one message to two recipients counts twice."""

    faults: Counter
    accepted: int
    delivered: int
    held: int
    lost: list
    bounced: list
    altered: list
    duplicates: int  # each after a lost reply, which makes a retry unavoidable
    avoidable_duplicates: list


def build_numbered_message(number):
    """A message and its recipients. Some are spam, some are large, and some are held for one of two recipients."""
    raw = build_ham(number, message_id=f"<{number}@faults.example>") + b".a dot\r\n\xe9\r\n"
    raw += f"{GTUBE}\r\n".encode() * (number % 5 == 0) + (b"x" * 2000 + b"\r\n") * 100 * (number % 23 == 0)
    return raw, ["user@example.org", "lenient@example.org"][: 2 if number % 3 == 0 else 1]


def _parse_message_number(raw):
    return int(re.search(rb"<(\d+)@faults", raw)[1])


@contextlib.contextmanager
def _mount_tmpfs(megabytes):
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "filterd-test", directory], check=True)
        try:
            yield Path(directory)
        finally:
            subprocess.run(["umount", "--lazy", directory], check=True)


class _Senders:
    """SMTP clients that retry until Postfix accepts the message."""

    def __init__(self, postfix):
        self.postfix = postfix
        self.accepted = []
        self.queue_ids = {}
        self.retried = set()
        self.is_stopped = threading.Event()

    def send(self, number, not_before):
        self.is_stopped.wait(not_before - time.monotonic())
        raw, recipients = build_numbered_message(number)
        while not self.is_stopped.is_set():
            with contextlib.suppress(smtplib.SMTPException, OSError):
                code, text = self.postfix.send(raw, recipients=recipients)
                if code == 250:
                    self.accepted.append(number)
                    self.queue_ids[text.split()[-1]] = number
                    return None
                if code >= 500:
                    return f"message {number}: {code} {text}"
                if "Service unavailable" not in text:
                    time.sleep(0.1)
                    continue
            self.retried.add(number)  # Postfix lost the milter, perhaps just after it had held the message
            time.sleep(0.1)
        return None


def run_fault_injection(via, trained_state, messages, faults, seed, seconds):
    rng = random.Random(seed)
    with contextlib.ExitStack() as stack:
        postfix = stack.enter_context(Postfix(via, main=_FAST_RETRY_PARAMETERS))
        proxy = stack.enter_context(FaultyProxy(postfix.relay_port))
        disk = stack.enter_context(_mount_tmpfs(32 + messages // 100))
        state = shutil.copytree(trained_state, disk / "state")
        options = (
            postfix.get_daemon_options()
            | _DAEMON_SETTINGS
            | {"relay": proxy.port, "state": state, "env": {"TMPDIR": str(disk)}}
        )
        daemon = stack.enter_context(Daemon(stack.enter_context(tempfile.TemporaryDirectory()), **options))
        store = stack.enter_context(contextlib.closing(open_store(Settings(state=state))))
        injector = Faults(daemon, proxy, store, rng, seconds)
        senders = _Senders(postfix)
        pool = stack.enter_context(ThreadPoolExecutor(_SENDER_COUNT))
        stack.callback(senders.is_stopped.set)

        refusals, fault_counts = [senders.send(0, 0)], Counter()
        batches = [range(1 + batch, messages, faults) for batch in range(faults)]
        fault_types = itertools.chain.from_iterable(iter(injector.shuffle_fault_types, None))
        for batch, fault in zip(batches, fault_types, strict=False):
            # A batch is spread over the fault's usual length, and the fault starts after its first tenth.
            start, interval = time.monotonic(), 2 * seconds / len(batch)
            futures = [
                pool.submit(senders.send, number, start + index * interval) for index, number in enumerate(batch)
            ]
            futures[len(batch) // 10].result()
            fault()
            fault_counts[fault.__name__] += 1
            refusals += [future.result(300) for future in futures]
        wait_until(
            lambda: postfix.flush_queue() or time.sleep(0.3) or not postfix.list_queue(),
            600,
            lambda: postfix.list_queue()[:3],
        )
        return _count_outcomes(postfix, store, senders, injector, fault_counts, list(filter(None, refusals)))


def _count_outcomes(postfix, store, senders, injector, fault_counts, refusals):
    copy_counts, altered = Counter(), []
    deliveries = [Delivery.read(path) for path in postfix.list_delivered_files()]
    for delivery in deliveries:
        number = _parse_message_number(delivery.content)
        copy_counts[number, delivery.recipient] += 1
        original = build_numbered_message(number)[0].replace(b"\r\n", b"\n")
        is_released = not delivery.result and number % 5 == 0
        content = re.sub(rb"\AReceived: .*\n(?:\t.*\n)*", b"", delivery.content) if is_released else delivery.content
        if content != original or not (delivery.result or is_released):
            altered.append(number)
    for held in store.quarantine.search_messages(SearchFilter()):
        raw = store.quarantine.get_raw_message(held.verdict.id)
        number = _parse_message_number(raw)
        copy_counts.update((number, recipient.address.decode()) for recipient in held.envelope.recipients)
        if re.sub(rb"\AReceived: .*\n(?:\t.*\n)*", b"", raw) != build_numbered_message(number)[0]:
            altered.append(number)

    interrupted = re.findall(r"(\w+): to=.* while sending end of data", postfix.read_log())
    interrupted += re.findall(r"queue_id=(\w+) reason=relay: .* did not answer", injector.daemon.read_log())
    ambiguous = senders.retried | {senders.queue_ids.get(queue_id) for queue_id in interrupted}
    ambiguous |= set(map(_parse_message_number, [*injector.proxy.unanswered, *injector.killed_releases]))
    accepted = [(number, recipient) for number in senders.accepted for recipient in build_numbered_message(number)[1]]
    return FaultRunResult(
        faults=fault_counts,
        accepted=len(accepted),
        delivered=len(deliveries),
        held=copy_counts.total() - len(deliveries),
        lost=[copy for copy in accepted if not copy_counts[copy]],
        bounced=refusals + postfix.list_bounces(),
        altered=altered,
        duplicates=sum(count - 1 for (number, _), count in copy_counts.items() if number in ambiguous),
        avoidable_duplicates=[copy for copy, count in copy_counts.items() if count > 1 and copy[0] not in ambiguous],
    )
