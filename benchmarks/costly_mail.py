"""The CPU time and memory that scanning takes on messages built to be costly. Fails if one takes over a second."""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from filterd.common.trust import TrustBoundary
from filterd.config.limits import Limits
from filterd.mail.message import parse_message
from filterd.model.file_format import deserialize_model
from filterd.model.scan import scan_message
from testkit.costly_mail import COSTLY

MAX_CPU_SECONDS = 1.0
MEMORY_LIMIT = 512 << 20  # on top of the interpreter, the model and the message
STARTER_MODEL = Path(__file__).parent.parent / "models/starter.model"


def get_address_space_size() -> int:
    return int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()


def measure_cost(name: str, size: int, model_file: Path) -> tuple[float, str]:
    """Runs in a process of its own, so that no cache is warm."""
    model = deserialize_model(model_file.read_bytes(), model_file.name)
    parse_message(b"From: a@example.org\nContent-Type: text/html\n\n<font color=red>\xc3\xa9")
    raw = COSTLY[name](size)
    resource.setrlimit(resource.RLIMIT_AS, (get_address_space_size() + MEMORY_LIMIT,) * 2)
    start = time.process_time()
    findings = scan_message(raw, model, TrustBoundary("mx")).message.findings
    return time.process_time() - start, "LIMIT_REACHED" if findings["LIMIT_REACHED"] else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--megabytes",
        type=float,
        default=Limits().message_megabytes,
        help="each message's size (default: the size limit)",
    )
    parser.add_argument("--model", type=Path, default=STARTER_MODEL)
    parser.add_argument("--only", default="", help="run the cases whose name holds this")
    arguments = parser.parse_args()
    times = {}
    for name in filter(lambda name: arguments.only in name, COSTLY):
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            times[name], note = pool.submit(
                measure_cost, name, int(arguments.megabytes * 2**20), arguments.model
            ).result()
        print(f"{times[name]:6.2f} s  {name:36}{note}", flush=True)
    worst = max(times, key=times.__getitem__)
    print(f"{len(times)} messages within {MEMORY_LIMIT >> 20} MB; the slowest, {worst}, took {times[worst]:.2f} s")
    if times[worst] > MAX_CPU_SECONDS:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
