"""How soon a new model and a report take effect on three daemons that share a PostgreSQL. It needs the `dev` extra."""

import contextlib
import tempfile
import time
from pathlib import Path

from filterd.config.settings import Settings
from filterd.store import open_store
from testkit.daemon import Daemon
from testkit.postgresql import PostgreSQL
from testkit.samples import build_ham, write_sample_directories
from testkit.sink import Sink
from testkit.stored_mail import submit_report
from testkit.waiting import wait_until

_ROUND_COUNT = 10


def main() -> None:
    with tempfile.TemporaryDirectory() as name, PostgreSQL() as server, Sink() as sink, contextlib.ExitStack() as stack:
        url = server.create_database()
        daemons = [stack.enter_context(Daemon(Path(name, host), relay=sink.port, store=url)) for host in "abc"]
        store = stack.enter_context(contextlib.closing(open_store(Settings(store=url))))
        ham_directory, spam_directory = write_sample_directories(Path(name))
        daemons[0].run("train", "--ham", ham_directory, "--spam", spam_directory)
        [model] = store.models.get_activations()

        def measure_propagation(text: str, raw: bytes) -> float:
            start_time = time.perf_counter()
            for daemon in daemons:
                wait_until(lambda daemon=daemon: daemon.send(raw) and text.encode() in sink.messages[-1].raw)
            return time.perf_counter() - start_time

        models, reports = [], []
        for number in range(_ROUND_COUNT):
            store.models.set_activations([model] if number % 2 else [])
            models.append(measure_propagation(f"model={model if number % 2 else 'starter'}", build_ham()))
            submit_report(store, build_ham(number), "ham")
            reports.append(measure_propagation("REPORTED_HAM", build_ham(number, to="other@example.com")))
        print(f"at most, in {_ROUND_COUNT} rounds: a model {max(models):.2f} s, a report {max(reports):.2f} s")


if __name__ == "__main__":
    main()
