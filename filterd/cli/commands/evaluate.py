import argparse
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from filterd.cli.arguments import add_labelled_arguments, check_stdin_once, load_settings
from filterd.cli.terminal import print_warning
from filterd.common.errors import FilterdError
from filterd.common.files import is_directory, path_exists, write_atomically
from filterd.training.algorithms import (
    ALGORITHMS,
    DEFAULT_BUDGET,
    TrainingOptions,
    add_budget_argument,
    add_learner_arguments,
    check_flags,
    create_learner,
    create_range_parser,
)
lazy from filterd.config.settings import Settings
lazy from filterd.evaluation.cross_validation import check_folds, cross_validate
lazy from filterd.evaluation.output import render_html, render_json, render_text
lazy from filterd.evaluation.preview import UNLABELLED, Previewer
lazy from filterd.evaluation.replay import format_scores, replay_mail, summarize_replay
lazy from filterd.evaluation.report import DatasetSummary, EvaluationReport, count_hits
lazy from filterd.evaluation.runner import EvaluationRunner
lazy from filterd.evaluation.timeline import count_sets, evaluate_time_indexed
lazy from filterd.model.active import load_active_model, load_model
lazy from filterd.model.registry import resolve_model_id
lazy from filterd.sources.files import read_messages
lazy from filterd.store import open_model_repository
lazy from filterd.training.examples import LabelledMessage, get_labels, read_labelled_messages
lazy from filterd.training.rules import read_rules

_DEFAULT_FOLDS = 10


def _parse_algorithms(text: str) -> list[str]:
    names = text.lower().replace(",", " ").split()
    if names == ["all"]:
        return list(ALGORITHMS)
    if not names or not set(names) <= set(ALGORITHMS):
        raise argparse.ArgumentTypeError(f"expected all, or some of {','.join(ALGORITHMS)}, not {text!r}")
    return names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_labelled_arguments(parser)
    add = parser.add_argument
    add("unlabelled", nargs="*", metavar="PATH", help="mail with no label, on which to preview a model")
    add(
        "--algorithm",
        action="extend",
        type=_parse_algorithms,
        metavar="NAME",
        help=f"{', '.join(ALGORITHMS)} or all; repeat it, or use commas, to compare several (default: stack)",
    )
    add_budget_argument(parser)

    add = parser.add_argument_group("protocols", "Cross-validation runs unless another is chosen.").add_argument
    add(
        "--folds",
        type=create_range_parser(2, 100),
        metavar="N",
        help=f"cross-validate in N folds (default: {_DEFAULT_FOLDS})",
    )
    add("--time-indexed", action="store_true", help="train on each period and test on the next five")
    add(
        "--sets",
        type=create_range_parser(6, 1000),
        metavar="N",
        help="do so with N periods (default: 6 to 30, by the mail)",
    )
    add(
        "--replay", action="store_true", help="replay the mail in arrival order, learning online from the starter model"
    )
    add("--feedback", choices=("errors", "all"), help="what a replay reports after scoring it (default: errors)")
    add("--active", action="store_true", help="preview the active model, training nothing")
    add("--model", metavar="ID", help="preview this model instead")

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON instead of tables")
    add("--scores", type=Path, metavar="FILE", help="write each replayed message's path, label, confidence and action")
    add("--html", type=Path, metavar="FILE", help="also write a self-contained report with plots")
    add(
        "--list",
        type=create_range_parser(0, 100_000),
        default=20,
        metavar="N",
        help="the most messages to list as likely mislabelled or worth a look (default: 20)",
    )
    add_learner_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    has_preview = bool(arguments.active or arguments.model or arguments.unlabelled)
    arguments.time_indexed |= bool(arguments.sets)
    has_training_flags = (
        arguments.algorithm or arguments.fp_budget or TrainingOptions.from_flags(vars(arguments)).to_flags()
    )
    if arguments.replay and (has_preview or has_training_flags or arguments.folds or arguments.time_indexed):
        raise FilterdError("--replay starts from the starter model and trains nothing; give it only labelled mail")
    if not arguments.replay and (arguments.feedback or arguments.scores):
        raise FilterdError("--feedback and --scores need --replay")
    if not (arguments.time_indexed or arguments.replay) and (has_training_flags or not has_preview):
        arguments.folds = arguments.folds or _DEFAULT_FOLDS
    has_training = bool(arguments.folds or arguments.time_indexed)
    _check_arguments(arguments, has_training or arguments.replay)

    settings = load_settings(arguments)
    mail = read_labelled_messages(arguments.spam, arguments.ham, print_warning)
    if previewer := _create_previewer(arguments, settings) if has_preview else None:
        for name, raw in read_messages(arguments.unlabelled, print_warning):
            previewer.classify_message(name, raw, UNLABELLED)
        mail = previewer.classify_labelled(mail)
    report = _train_and_test(arguments, settings, mail) if has_training else EvaluationReport()
    if arguments.replay:
        replayed = replay_mail(mail, arguments.feedback or "errors", settings)
        report.replay = summarize_replay(replayed, arguments.feedback or "errors")
    deque(mail, maxlen=0)
    if previewer:
        report.preview = previewer.get_result()
        if not report.preview.actions:
            raise FilterdError("found no messages to preview the model on")

    try:
        if arguments.scores:
            write_atomically(arguments.scores.resolve(), format_scores(replayed).encode())
        if arguments.html:
            write_atomically(arguments.html.resolve(), render_html(report).encode())
    finally:  # a full disk must not lose the printed results too
        print(render_json(report) if arguments.json else render_text(report))


def _check_arguments(arguments: argparse.Namespace, needs_both_labels: bool) -> None:
    """Refuse now what would otherwise fail after minutes of work."""
    paths = [*arguments.spam, *arguments.ham, *arguments.unlabelled]
    next(read_messages([path for path in paths if path != "-"], lambda _: None), None)  # raises for a missing one
    if needs_both_labels and not (arguments.spam and arguments.ham):
        raise FilterdError("give both --spam PATH and --ham PATH, or use --active to preview the active model")
    if 0 < len(arguments.unlabelled) < len(paths) and not (arguments.active or arguments.model):
        raise FilterdError(f"{arguments.unlabelled[0]} has no label; put --spam or --ham before it, or add --active")
    if not paths:
        raise FilterdError("give the mail to preview: --ham PATH, --spam PATH, or a PATH with no label")
    check_stdin_once(paths)
    for flag, file in (("--html", arguments.html), ("--scores", arguments.scores)):
        if file and (not is_directory(file.parent) or (path_exists(file) and not file.is_file())):
            raise FilterdError(f"{flag}: cannot write {file}; name a file in a directory that exists")


def _create_previewer(arguments: argparse.Namespace, settings: Settings) -> Previewer:
    repository = open_model_repository(settings)
    model = (
        load_model(repository, resolve_model_id(repository, arguments.model))
        if arguments.model
        else load_active_model(repository)
    )
    return Previewer(model, settings, arguments.list)


def _train_and_test(
    arguments: argparse.Namespace, settings: Settings, mail: Iterable[LabelledMessage]
) -> EvaluationReport:

    algorithms = arguments.algorithm or ALGORITHMS[:1]
    options = TrainingOptions.from_flags(vars(arguments))
    check_flags(algorithms, options)
    runner = EvaluationRunner(
        {name: create_learner(name, options) for name in algorithms}, arguments.fp_budget or DEFAULT_BUDGET
    )
    rules = read_rules(Path(arguments.rules)) if arguments.rules else None
    dataset = runner.read_dataset(mail, settings.trust)
    examples, labels = dataset.examples, get_labels(dataset.examples)
    report = EvaluationReport(fp_budget=runner.budget, mail=DatasetSummary.from_dataset(dataset))
    sets = count_sets(labels, arguments.sets) if arguments.time_indexed else None
    if arguments.folds:
        check_folds(labels, arguments.folds)
        report.cross_validation = cross_validate(runner, examples, arguments.folds, arguments.list)
    if sets:
        report.time_indexed = evaluate_time_indexed(runner, examples, sets)
    if rules:
        report.rules = count_hits(rules, examples)
    return report
