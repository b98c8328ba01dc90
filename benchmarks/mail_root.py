"""The time and memory of `filterd train --mail-root` on a Maildir tree, at the usual size and ten times that."""

import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from benchmarks.corpora import create_parser, list_labelled_files

MESSAGES_PER_USER = {"cur": 900, ".Junk/cur": 100}
DISTINCT_COUNT = 11_000  # of each class; older messages are never sampled, so they are hard links


def write_tree(root: Path, corpus: Path, user_count: int) -> None:
    mail = list_labelled_files(corpus)
    for directory_name, count in MESSAGES_PER_USER.items():
        paths = cycle([path for path, is_spam in mail if is_spam == ("Junk" in directory_name)])
        for user in range(user_count):
            directory = root / "example.org" / f"user{user}" / "Maildir" / directory_name
            directory.mkdir(parents=True)
            for age in range(count):
                path = directory / f"{1_700_000_000 - age}.M{age}.mx:2,S"
                if age <= DISTINCT_COUNT // user_count:
                    path.write_bytes(next(paths).read_bytes() + b"\n%d.%d\n" % (user, age))
                    newer_path = path
                else:
                    path.hardlink_to(newer_path)


def measure_command(*arguments: str | Path) -> str:
    start = time.monotonic()
    with subprocess.Popen([sys.executable, "-m", "filterd", *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"filterd failed with wait status {status}")
    return f"{time.monotonic() - start:5.1f} s, {usage.ru_maxrss >> 10:4} MB in the main process"


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--users", type=int, nargs="+", default=[60, 600])
    arguments = parser.parse_args()
    for user_count in arguments.users:
        with tempfile.TemporaryDirectory() as name:
            root, state = Path(name, "vmail"), f"--state={name}/state"
            write_tree(root, arguments.corpora / "spamassassin", user_count)
            print(f"{user_count} users, {user_count * sum(MESSAGES_PER_USER.values()):,} messages")
            print("  --dry-run ", measure_command("train", state, "--mail-root", root, "--dry-run"))
            print("  training  ", measure_command("train", state, "--mail-root", root))
            print("  retraining", measure_command("train", state), flush=True)


if __name__ == "__main__":
    main()
