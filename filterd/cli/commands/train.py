"""`filterd train`: build a model from the mail that is named, or from that of the last training."""

import argparse
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from filterd.cli.arguments import add_labelled_arguments, check_stdin_once, load_settings
from filterd.common.errors import FilterdError
from filterd.common.files import path_exists
from filterd.config.settings import Settings
from filterd.training.algorithms import (
    ALGORITHMS,
    DEFAULT_BUDGET,
    TrainingOptions,
    add_budget_argument,
    add_learner_arguments,
    check_flags,
    create_range_parser,
)
lazy from filterd.cli.model_summary import describe_model
lazy from filterd.cli.training_summary import WarningPrinter, print_dataset, print_sample, print_suspects
lazy from filterd.feedback.online.updater import refresh_snapshot
lazy from filterd.model import registry
lazy from filterd.model.file_format import ModelMetadata, TrainingConfig
lazy from filterd.signals.memory.correspondents import seed_correspondents
lazy from filterd.sources.files import check_paths, is_imap_url, is_path, read_messages
lazy from filterd.sources.imap import add_password_file
lazy from filterd.store import open_model_repository, open_store
lazy from filterd.training.corpus import Corpus, open_corpus
lazy from filterd.training.publish import TrainingRequest, train_and_publish


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--mail-root",
        action="append",
        default=[],
        metavar="ROOT",
        help="learn from every user's mailboxes: a directory such as /var/vmail, imaps://USER@HOST, or doveadm:",
    )
    add_labelled_arguments(parser)
    add("--dry-run", action="store_true", help="list the mail that would be learnt, and change nothing")
    add(
        "--max-messages",
        type=create_range_parser(10, 1_000_000),
        metavar="N",
        help="the most ham, and the most spam, to take from mail roots (default: 10000)",
    )
    add("--password-file", type=Path, metavar="FILE", help="the password for IMAP URLs; or set FILTERD_IMAP_PASSWORD")
    add("--list-suspects", action="store_true", help="list all the ham that looks like spam, not only the first 20")
    add("--forget-expunged", action="store_true", help="discard the retained features of spam that was deleted")
    add("--algorithm", type=str.lower, choices=ALGORITHMS, help="default: stack")
    add_budget_argument(parser)
    add_learner_arguments(parser)
    parser.epilog = "With no mail named, it repeats the active model's training, on the mail as it is now."


def run(arguments: argparse.Namespace) -> None:
    settings = load_settings(arguments)
    options = TrainingOptions.from_flags(vars(arguments))
    algorithm, budget = arguments.algorithm, arguments.fp_budget
    is_retraining = not (arguments.spam or arguments.ham or arguments.mail_root)
    if is_retraining:
        last = _find_last_training(settings)
        config, algorithm, budget = last.training_config, algorithm or last.algorithm, budget or last.training.budget
    else:
        _check_locations(arguments.spam, arguments.ham, arguments.mail_root)
        config = TrainingConfig(spam=arguments.spam, ham=arguments.ham, mail_roots=arguments.mail_root)
    if arguments.max_messages and not config.mail_roots:
        raise FilterdError("--max-messages needs --mail-root")
    spam, ham, mail_roots = (
        [_resolve_location(location, arguments.password_file) for location in locations]
        for locations in (config.spam, config.ham, config.mail_roots)
    )
    config = TrainingConfig(
        spam=spam,
        ham=ham,
        mail_roots=mail_roots,
        flags=config.flags | options.to_flags(),
        max_messages=arguments.max_messages or config.max_messages,
    )
    algorithm = algorithm or ALGORITHMS[0]
    check_flags([algorithm], options)

    print_warning = WarningPrinter()
    with ExitStack() as exit_stack:
        corpus = open_corpus(config, settings.trust, print_warning, exit_stack)
        print_sample(corpus.sample, list_mailboxes=arguments.dry_run)
        if arguments.dry_run:
            _print_dry_run(corpus)
            return
        request = TrainingRequest(config, algorithm, budget or DEFAULT_BUDGET, is_retraining, arguments.forget_expunged)
        metadata, suspects = train_and_publish(settings, request, corpus, print_warning, print_dataset)
        print_suspects(suspects, arguments.list_suspects)
        print(*describe_model(metadata), sep="\n")
        if metadata.rejection_reason:
            print(f"To use it all the same: filterd model activate {metadata.id}")
        else:
            print(f"Model {metadata.id} is active. A running daemon takes it up within two seconds.")
            refresh_snapshot(settings)
            _seed_correspondents(settings, corpus)  # reads Sent, so an IMAP connection must still be open


def _seed_correspondents(settings: Settings, corpus: Corpus) -> None:
    with closing(open_store(settings)) as store:
        if count := seed_correspondents(store, settings, corpus.read_sent_messages(WarningPrinter())):
            print(f"Recorded the recipients of {count:,} sent messages as correspondents.")


def _print_dry_run(corpus: Corpus) -> None:
    """The messages are read too, so that a format or a permission that would stop the training shows now."""
    counts = Counter(message.is_spam for message in corpus.read_messages(WarningPrinter()) if message.raw.strip())
    print(f"Would read {counts[True]:,} spam and {counts[False]:,} ham. Nothing was changed.")


def _resolve_location(location: str, password_file: Path | None) -> str:
    """Return the form of `location` that a later training can use from any directory."""
    if password_file and is_imap_url(location):
        return add_password_file(location, password_file)
    return str(Path(location).absolute()) if is_path(location) else location


def _check_locations(spam: list[str], ham: list[str], mail_roots: list[str]) -> None:
    if not (mail_roots or (spam and ham)):
        missing = "--ham PATH, with good mail," if spam else "--spam PATH"
        raise FilterdError(f"give {missing} too; to report single messages, use `filterd learn`")
    if "-" in mail_roots:
        raise FilterdError("--mail-root cannot be standard input; give a directory, imaps://USER@HOST, or doveadm:")
    check_stdin_once([*spam, *ham])
    check_paths([*spam, *ham])
    warnings: list[str] = []
    if ham and all(map(is_path, ham)) and next(read_messages(ham, warnings.append), None) is None:
        advice = warnings[0] if warnings else "give a directory of message files, a Maildir or an mbox"
        raise FilterdError(f"--ham {' '.join(ham)} holds no messages; {advice}")


def _find_last_training(settings: Settings) -> ModelMetadata:
    repository = open_model_repository(settings)
    metadata_by_id = registry.list_metadata(repository)
    metadata = metadata_by_id.get(registry.get_active_id(repository)) or next(iter(metadata_by_id.values()), None)
    if metadata is None:
        raise FilterdError("no mail is remembered yet; train once with --spam PATH --ham PATH, or with --mail-root DIR")
    config = metadata.training_config
    # Users come and go, so only the loss of every location of a class is an error.
    for locations in ([*config.spam, *config.mail_roots], [*config.ham, *config.mail_roots]):
        if "-" in locations:
            source = "standard input, which cannot be read again"
        elif locations and all(is_path(location) and not path_exists(location) for location in locations):
            source = f"{locations[0]}, which is gone"
        else:
            continue
        raise FilterdError(f"model {metadata.id} was trained from {source}; name the mail to train from again")
    return metadata
