"""filterd beside rspamd, SpamAssassin and bogofilter, on the same mail. docs/benchmarks.md gives the method."""

import argparse
import compileall
import os
import shutil
import sys
import time
from pathlib import Path

import msgspec

import filterd
from benchmarks.corpora import create_parser
from benchmarks.side_by_side import commands, database, footprint, postfix, throughput
from benchmarks.side_by_side.figures import HEADING, Figure
from benchmarks.side_by_side.publish import PUBLISHED_ROWS, publish_results
from benchmarks.side_by_side.workload import Workload

ROWS = {
    "milter": throughput.measure_milter,
    "smtp": throughput.measure_smtp,
    "spamd": throughput.measure_spamd,
    "classify": throughput.measure_classify,
    "workers": throughput.measure_workers,
    "latency": footprint.measure_latency,
    "memory": footprint.measure_memory,
    "start": footprint.measure_startup,
    "train": commands.measure_training,
    "train-large": commands.measure_large_training,
    "algorithms": throughput.measure_algorithms,
    "postfix": postfix.measure_postfix,
    "sizes": commands.measure_message_sizes,
    "mbox": commands.measure_mbox,
    "commands": commands.measure_other_commands,
    "database": database.measure_database,
}
_PACKAGES = {
    "bogofilter": "bogofilter",
    "ip": "iproute2",
    "redis-server": "redis-server",
    "rspamd": "rspamd",
    "sa-compile": "sa-compile",
    "smtp-sink": "postfix",
    "spamd": "spamd",
}
_ISOLATED_VARIABLE = "FILTERD_BENCHMARK_ISOLATED"


def _parse_arguments() -> argparse.Namespace:
    parser = create_parser(__doc__)
    parser.prog = "python -m benchmarks"
    add = parser.add_argument
    add("--only", action="extend", nargs="+", choices=ROWS, metavar="NAME", help=f"of: {', '.join(ROWS)}")
    add("--scale", type=float, default=1, help="send this share of the usual mail, such as 0.1 for a quick look")
    add("--cache", type=Path, default="/var/cache/filterd-benchmarks", metavar="DIR", help="default: %(default)s")
    add("--rspamd-root", type=Path, metavar="DIR", help="a chroot with another rspamd; the faster one is reported")
    add("--json", type=Path, metavar="FILE", help="save each round's figures; the file's other rows are kept")
    add("--docs", action="store_true", help="write the tables and the chart into docs/")
    return parser.parse_args()


def _restart_in_network_namespace() -> None:
    """The namespace has only loopback, because the peers send DNS queries by default."""
    if os.geteuid() != 0:
        raise SystemExit("run this as root: it makes a network namespace, and starts Postfix")
    if missing := [package for program, package in _PACKAGES.items() if not shutil.which(program)]:
        raise SystemExit(f"first install the peers: apt-get install {' '.join(missing)}")
    command = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable]
    os.execvpe(command[0], [*command, *sys.orig_argv[1:]], os.environ | {_ISOLATED_VARIABLE: "1"})


def main() -> None:
    arguments = _parse_arguments()
    if _ISOLATED_VARIABLE not in os.environ:
        _restart_in_network_namespace()
    results_path, results = arguments.json, {}
    if results_path and results_path.exists():
        results = msgspec.json.decode(results_path.read_bytes(), type=dict[str, list[Figure]])
    selected_rows = arguments.only or list(ROWS)
    if arguments.docs and (missing_rows := [row for row in PUBLISHED_ROWS if row not in {*results, *selected_rows}]):
        raise SystemExit(f"--docs also needs these rows, from this run or from --json: {' '.join(missing_rows)}")
    compileall.compile_dir(Path(filterd.__file__).parent, quiet=1)  # as pip does when it installs
    workload = Workload(arguments.corpora, arguments.cache.absolute(), arguments.scale, arguments.rspamd_root)
    print("The peers' network checks are off. A ratio above 1 means that filterd costs less.\n")
    print(HEADING, flush=True)
    for row in selected_rows:
        start_time, results[row] = time.monotonic(), []
        for figure in ROWS[row](workload):
            print(figure.format_row(), flush=True)
            results[row].append(figure)
        print(f"({row} took {time.monotonic() - start_time:.0f} s)", file=sys.stderr)
        if results_path:
            results_path.write_bytes(msgspec.json.format(msgspec.json.encode(results)))
    if arguments.docs:
        publish_results({row: results[row] for row in PUBLISHED_ROWS})


if __name__ == "__main__":
    main()
