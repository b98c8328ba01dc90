"""What `filterd train` prints about the mail that it found."""

from collections import Counter
from collections.abc import Sequence

from filterd.cli.terminal import print_table, print_warning
from filterd.common.printable import make_printable
from filterd.sources.mailboxes import Role
from filterd.sources.sampling import Sample
from filterd.training.examples import FOLDER, INDIRECT, Example, TrainingDataset

_MAX_CONFLICTS_SHOWN = 10
_MAX_SUSPECTS_SHOWN = 20
_MAX_NAMES_SHOWN = 5
_MAX_WARNINGS_PER_KIND = 3


class WarningPrinter:
    """Prints the first few warnings of each kind, since one unreadable store would cause a warning for every file."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def __call__(self, text: str) -> None:
        # "PATH is REASON", or OSError's "[Errno N] REASON: PATH"
        kind = text.partition(":")[0] if text.startswith("[Errno") else text.rpartition(" is ")[2]
        self._counts[kind] += 1
        if self._counts[kind] <= _MAX_WARNINGS_PER_KIND:
            print_warning(text)
        elif self._counts[kind] == _MAX_WARNINGS_PER_KIND + 1:
            print_warning(f"{text} (further warnings of this kind are not shown)")


def print_sample(sample: Sample, list_mailboxes: bool) -> None:
    if not sample.message_counts:
        return
    rows: list[tuple[str, ...]]
    used_counts = Counter({key: len(entries) for key, entries in sample.entries.items()})
    if list_mailboxes:
        rows = [("USER", "MAILBOX", "ROLE", "MESSAGES", "USED")]
        for (mailbox, role), count in sample.message_counts.items():
            counts = _format_counts(role, count, used_counts[mailbox, role])
            rows.append((make_printable(mailbox.user or "-"), make_printable(mailbox.name), role, *counts))
        print_table(rows)
        print()
    user_count = len({mailbox.user for mailbox, _ in sample.message_counts})
    print(f"Found the mail of {user_count:,} user{'' if user_count == 1 else 's'}:")
    rows = [("ROLE", "MESSAGES", "USED", "MAILBOXES")]
    for role in Role:
        if keys := [key for key in sample.message_counts if key[1] is role]:
            names = Counter(mailbox.name for mailbox, _ in keys)
            shown = [f"{make_printable(name)} ({count})" for name, count in names.most_common(_MAX_NAMES_SHOWN)]
            shown += [f"{len(names) - len(shown):,} more"] if len(names) > len(shown) else []
            totals = (sum(counter[key] for key in keys) for counter in (sample.message_counts, used_counts))
            rows.append((role, *_format_counts(role, *totals), ", ".join(shown)))
    print_table(rows)


def _format_counts(role: Role, message_count: int, used_count: int) -> tuple[str, str]:
    return ("-", "-") if role is Role.SKIPPED else (f"{message_count:,}", f"{used_count:,}")


def print_dataset(dataset: TrainingDataset) -> None:
    for spam_name, ham_name in dataset.conflicts[:_MAX_CONFLICTS_SHOWN]:
        print_warning(f"left out a message that is labelled both ways: {spam_name} (spam) and {ham_name} (ham)")
    examples = dataset.examples
    spam = [example for example in examples if example.is_spam]
    counts = {
        "reported": sum(example.rank > FOLDER for example in examples),
        "that only filterd or one user labelled, which weigh less": sum(not example.trusted for example in examples),
        "expunged since an earlier training": sum(each.rank == INDIRECT and bool(each.source) for each in spam),
        "left out because GTUBE, a list or a report forced the verdict": dataset.forced,
        "duplicates dropped": dataset.duplicates,
        "labelled both ways and dropped": len(dataset.conflicts),
        "empty": dataset.empty,
    }
    details = "; ".join(f"{count:,} {description}" for description, count in counts.items() if count)
    print(f"Read {len(spam):,} spam and {len(examples) - len(spam):,} ham{details and f' ({details})'}.", flush=True)


def print_suspects(suspects: Sequence[tuple[float, Example]], list_all: bool) -> None:
    """`suspects` has each example with its confidence, highest first."""
    if not suspects:
        return
    print(f"{len(suspects):,} messages among the ham look like spam, and were not learnt as ham:")
    for confidence, example in suspects[: None if list_all else _MAX_SUSPECTS_SHOWN]:
        print(f"  {confidence:5.1f}  {make_printable(example.name)}")
    if not list_all and len(suspects) > _MAX_SUSPECTS_SHOWN:
        print(f"  and {len(suspects) - _MAX_SUSPECTS_SHOWN:,} more, which --list-suspects shows")
    print("If one of them is good mail, report it with `filterd learn --ham PATH`.")
