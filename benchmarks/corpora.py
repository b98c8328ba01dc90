"""The public corpora, laid out as docs/benchmarks.md describes: NAME/ham and NAME/spam, a file a message."""

import argparse
import random
from pathlib import Path


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpora", type=Path, help="the directory that holds spamassassin, lingspam and modern")
    return parser


def list_files(directory: Path) -> list[Path]:
    files = sorted(path for path in directory.rglob("*") if path.is_file())
    if not files:
        raise SystemExit(f"{directory} has no mail; docs/benchmarks.md says how to lay out the corpora")
    return files


def list_labelled_files(corpus: Path) -> list[tuple[Path, bool]]:
    """Each file, and whether it is spam."""
    return [(path, label == "spam") for label in ("ham", "spam") for path in list_files(corpus / label)]


def list_shuffled_files(corpus: Path, seed: int = 0) -> list[tuple[Path, bool]]:
    mail = list_labelled_files(corpus)
    random.Random(seed).shuffle(mail)
    return mail
