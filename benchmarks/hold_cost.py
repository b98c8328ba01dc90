"""The CPU time that holding adds to a message, through the milter, with one connection and with eight."""

import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks import driving
from benchmarks.corpora import create_parser, list_shuffled_files
from testkit.daemon import Daemon
from testkit.programs import FILTERD

_ROUND_COUNT = 5
_POLICIES = {"tagged": {"tag_only": True}, "held": {"quarantine_at": 5}}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--messages", type=int, default=400, help="in each round")
    parser.add_argument("--baseline", type=Path, help="another filterd executable, measured in the same run")
    arguments = parser.parse_args()
    paths = [path for path, _ in list_shuffled_files(arguments.corpora / "modern")]
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        daemons = {
            (name, outcome): stack.enter_context(
                Daemon(
                    directory / name / outcome,
                    ["milter"],
                    command=[program],
                    policy=policy | {"block": ["example.com"]},
                )
            )
            for name, program in {"current": FILTERD, "baseline": arguments.baseline}.items()
            for outcome, policy in _POLICIES.items()
            if program
        }
        costs: dict[tuple[str, str, int], list[float]] = {}
        for number in range(2 * (_ROUND_COUNT + 1)):
            connection_count = (8, 1)[number % 2]
            start = number * arguments.messages
            # A distinct header, so that no message counts as a retry of an earlier one.
            mail = [
                b"X-Number: %d\r\n%b" % (index, driving.read_as_crlf(paths[index % len(paths)]))
                for index in range(start, start + arguments.messages)
            ]
            requests = [driving.encode_request("milter", raw) for raw in mail]
            for key, daemon in daemons.items():
                [pid] = daemon.get_worker_pids()
                start_seconds = driving.read_cpu_seconds(pid)
                driving.send_requests("milter", daemon.ports["milter"], requests, connection_count)
                time.sleep(0.6)  # for the history writer
                seconds = driving.read_cpu_seconds(pid) - start_seconds
                if number > 1:  # the first two rounds are a warm-up
                    costs.setdefault((*key, connection_count), []).append(seconds / len(mail) * 1e6)
        for (name, outcome), daemon in daemons.items():
            held_count = daemon.read_log().count("action=quarantine")
            assert (held_count > 0.9 * arguments.messages * (number + 1)) == (outcome == "held"), daemon.read_log()[
                -500:
            ]
            for connection_count in (1, 8) if outcome == "held" else ():
                tagged, held = (statistics.mean(costs[name, each, connection_count]) for each in _POLICIES)
                print(f"{name}, {connection_count} connection(s): {tagged:.0f} us tagged, {held - tagged:+.0f} us held")


if __name__ == "__main__":
    main()
