import asyncio

import pytest

from filterd.common.envelope import Envelope, encode_client
from filterd.common.reloadable import Reloadable
from filterd.common.signals import Signals
from filterd.config.settings import Settings
from filterd.feedback.corrections import Corrections
from filterd.model.active import load_starter_model
from filterd.model.scan import scan_message
from filterd.monitoring.worker_status import MAX_BATCH_SIZE, WorkerStatusTable, compute_retry_hash
from filterd.pipeline import classifier
from filterd.pipeline.executor import BatchExecutor, Job, RepeatedCrashError
from testkit.samples import build_ham, build_spam

MODEL = load_starter_model()


def run_concurrently(coroutines):
    async def gather_results():
        return await asyncio.gather(*coroutines, return_exceptions=True)

    return asyncio.run(gather_results())


def run_jobs(process_batch, raws, status=None):
    executor = BatchExecutor(lambda jobs: process_batch([job.raw for job in jobs]), status or WorkerStatusTable(1), 0)
    return [type(result) if result else None for result in run_concurrently(executor.run_job(Job(raw)) for raw in raws)]


def create_classifier(*providers):
    return classifier.MessageClassifier(Reloadable(Settings()), lambda: MODEL, Corrections(), providers)


class FakeProvider:
    def __init__(self, collect_signals):
        self.collect_signals = collect_signals

    def applies_to(self, message, envelope):
        return envelope is not None


def test_concurrent_messages_run_in_batches():
    sizes = []
    run_jobs(lambda raws: sizes.append(len(raws)), map(build_ham, range(20)))
    assert sizes == [MAX_BATCH_SIZE, 20 - MAX_BATCH_SIZE]


def test_each_message_of_a_batch_gets_its_own_scan():
    raws = [make(number) for number in range(10) for make in (build_ham, build_spam)]
    shared = create_classifier()
    verdicts = run_concurrently(shared.classify_message(raw, None) for raw in raws)
    assert [verdict.scan for verdict in verdicts] == [scan_message(raw, MODEL) for raw in raws]


def test_an_exception_fails_only_the_message_that_caused_it():
    assert run_jobs(lambda raws: 1 / (build_spam() not in raws), [build_ham(0), build_spam(), build_ham(1)]) == [
        None,
        ZeroDivisionError,
        None,
    ]


def test_a_repeated_crash_skips_only_the_message_that_caused_it():
    status, raws = WorkerStatusTable(1), [build_ham(0), build_spam(), build_ham(1)]

    def crash_on_spam(batch):
        if build_spam() in batch:
            status.record_worker_crash(0)

    for _ in range(2):
        run_jobs(crash_on_spam, raws, status)
    assert [status.get_crash_count(compute_retry_hash(raw)) for raw in raws] == [1, 2, 1]
    assert run_jobs(crash_on_spam, raws, status) == [None, RepeatedCrashError, None]


def test_a_slow_provider_delays_no_other_message_and_its_signals_are_scored():
    async def classify_both():
        released = asyncio.Event()

        async def collect_signals(message, envelope, timeout_seconds):
            await released.wait()
            return Signals({"SPF_FAILED": envelope.client_address == "2001:db8::1" and envelope.helo == "a+b"})

        shared = create_classifier(FakeProvider(collect_signals))
        envelope = Envelope(b"", (), client=encode_client(b"IPv6:2001:db8::1", b"a+b"))
        slow = asyncio.create_task(shared.classify_message(build_ham(), envelope))
        fast = await shared.classify_message(build_ham(), None)
        released.set()
        return fast, await slow

    fast, slow = asyncio.run(classify_both())
    assert (fast.tests, slow.tests) == ((), ("SPF_FAILED",))
    assert slow.scan.confidence > fast.scan.confidence


@pytest.mark.parametrize("error", [None, RuntimeError("broken")])
def test_a_provider_that_hangs_or_fails_gives_no_signals(error, monkeypatch):
    async def collect_signals(message, envelope, timeout_seconds):
        if error:
            raise error
        await asyncio.Event().wait()

    monkeypatch.setattr(classifier, "_SIGNAL_TIMEOUT_SECONDS", 0.01)
    verdict = asyncio.run(
        create_classifier(FakeProvider(collect_signals)).classify_message(build_ham(), Envelope(b"", ()))
    )
    assert verdict.scan == scan_message(build_ham(), MODEL)
