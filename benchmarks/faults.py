"""Numbered mail through a real Postfix under injected faults, tracking every message. Run it as root."""

import argparse
import dataclasses
import tempfile
from pathlib import Path

from testkit import fault_injection
from testkit.programs import run_filterd
from testkit.samples import write_sample_directories


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=2000, help="in all: half by proxy, and half by milter")
    parser.add_argument("--faults", type=int, default=24, help="in all")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    has_passed = True
    with tempfile.TemporaryDirectory() as name:
        ham, spam = write_sample_directories(Path(name), ham_count=1000, spam_count=300, first=100_000)
        run_filterd("train", "--state", Path(name, "state"), "--ham", ham, "--spam", spam)
        for via in ("smtp", "milter"):
            size = (arguments.messages // 2, arguments.faults // 2)
            result = fault_injection.run_fault_injection(via, Path(name, "state"), *size, arguments.seed, seconds=1)
            print(f"By {via}: {size[0]:,} messages and {size[1]} faults")
            for field in dataclasses.fields(result):
                print(f"  {field.name.replace('_', ' '):21}{getattr(result, field.name) or 0}", flush=True)
            has_passed &= not (result.lost or result.bounced or result.altered or result.avoidable_duplicates)
    raise SystemExit(not has_passed)


if __name__ == "__main__":
    main()
