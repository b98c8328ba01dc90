"""A report as sections of text, tables and plots, for both the terminal and HTML."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from filterd.evaluation.cross_validation import CrossValidation
from filterd.evaluation.metrics import LOW_RATES, Estimate, Ranking, Rates, estimate_proportion
from filterd.evaluation.plots import Plot, build_error_plot, build_roc_plot
from filterd.evaluation.preview import Preview
from filterd.evaluation.replay import FALSE_POSITIVE_COST, Replay
from filterd.evaluation.report import DatasetSummary, EvaluationReport, RuleHits
from filterd.evaluation.timeline import LOOKAHEADS, Span, Timeline
from filterd.model.file_format import STARTER_ID

_BAR_WIDTH = 40
_TIMELINE_RATES = (0.0025, 0.01)
_CURVES = {"median": "Median", "pessimistic": "Median minus mean negative deviation", "minimum": "Minimum"}
_RATE_HEADERS = ("FNR", "FPR", "precision", "recall", "accuracy")
_RANKING_HEADERS = ("1-AUC", *(f"missed at {100 * rate:g}% FPR" for rate in LOW_RATES))

Cell = str | Estimate | None


class Section(NamedTuple):
    title: str
    text: str
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[Cell]] = ()
    plots: Sequence[Plot] = ()


def format_percent(proportion: float) -> str:
    """With two decimals, or as many as a small rate needs to be told from zero."""
    return f"{100 * proportion:.{4 if 0 < proportion < 0.0001 else 3 if 0 < proportion < 0.001 else 2}f}"


def build_sections(report: EvaluationReport) -> Iterator[Section]:
    if report.mail and report.fp_budget:
        yield from _build_dataset_sections(report.mail)
        if report.cross_validation:
            yield from _build_cross_validation_sections(report.cross_validation, report.mail, report.fp_budget)
        if report.time_indexed:
            yield from _build_timeline_sections(report.time_indexed)
        if report.rules:
            yield _build_rules_section(report.rules, report.mail)
    if report.preview:
        yield from _build_preview_sections(report.preview)
    if report.replay:
        yield from _build_replay_sections(report.replay)


def _build_dataset_sections(mail: DatasetSummary) -> Iterator[Section]:
    text = f"{mail.ham:,} ham and {mail.spam:,} spam."
    if mail.duplicates or mail.empty:
        text += f" Left out: {mail.duplicates:,} copies and {mail.empty:,} empty files."
    yield Section("Mail", text + " Rates are in percent, with 95% intervals in brackets.")
    if mail.conflicts:
        rows = [(conflict.spam, conflict.ham) for conflict in mail.conflicts]
        yield Section("Filed as both", "These were left out. Remove the wrong copy of each.", ("spam", "ham"), rows)


def _build_rates_section(title: str, text: str, rates: Mapping[str, Rates]) -> Section:
    rows = [(name, r.fnr, r.fpr, r.precision, r.recall, r.accuracy) for name, r in rates.items()]
    return Section(title, text, ("", *_RATE_HEADERS), rows)


def _build_ranking_section(title: str, rankings: Mapping[str, Ranking], ham: int) -> Section:
    text = "Misses are at the best threshold in hindsight."
    if unproven := [miss.fpr for r in rankings.values() for miss in r.misses if miss.fnr.value < miss.fnr.high == 1]:
        text += f" An interval reaches 100 because {ham:,} ham are too few to be sure of {100 * max(unproven):g}% FPR."
    rows: list[list[Cell]] = [[name, r.one_minus_auc, *(miss.fnr for miss in r.misses)] for name, r in rankings.items()]
    plot = build_roc_plot("ROC", ((name, r.roc_fpr, r.roc_tpr) for name, r in rankings.items()))
    return Section(title, text, ("", *_RANKING_HEADERS), rows, [plot])


def _build_cross_validation_sections(result: CrossValidation, mail: DatasetSummary, budget: float) -> Iterator[Section]:
    title, metrics = f"{result.folds}-fold cross-validation", result.algorithms.items()
    yield _build_rates_section(
        f"{title}: at the tag threshold",
        f"What users would see, with a false-positive budget of {100 * budget:g}%. FNR is spam missed, and FPR is ham "
        "flagged. Folds mix old and new mail, so expect more misses on future mail: --time-indexed measures that.",
        {name: each.at_threshold for name, each in metrics},
    )
    yield _build_rates_section(
        f"{title}: at even odds",
        "Every message with a confidence above zero counts as flagged.",
        {name: each.at_even_odds for name, each in metrics},
    )
    yield _build_ranking_section(f"{title}: at any threshold", {name: each.ranking for name, each in metrics}, mail.ham)
    if suspects := result.likely_mislabelled:
        yield Section(
            "Likely mislabelled",
            "Models that never saw these messages contradict their labels. "
            "Doubt is the chance that the label is wrong. Read them, and move only those that are filed wrongly.",
            ("filed as", "confidence", "doubt", "path", "sender", "subject"),
            [(s.label, f"{s.confidence:+.1f}", f"{s.doubt:.0%}", s.path, s.sender, s.subject) for s in suspects],
        )


def _format_date(arrival: int) -> str:
    try:
        return str(date(1970, 1, 1) + timedelta(seconds=arrival)) if arrival else "undated"
    except OverflowError:
        return "misdated"


def _format_span(span: Span) -> tuple[str, str]:
    return f"{span.count:,}", f"{_format_date(span.first)} to {_format_date(span.last)}" if span.last else "undated"


def _build_timeline_sections(timeline: Timeline) -> Iterator[Section]:
    text = "Each class is cut into equal sets by its Received dates."
    if not (timeline.sets[-1].ham.last and timeline.sets[-1].spam.last):
        text += " Mail with no dates is taken in the order given, which may say nothing about time."
    rows: list[Sequence[Cell]] = [
        (str(number), *_format_span(each.ham), *_format_span(each.spam)) for number, each in enumerate(timeline.sets, 1)
    ]
    yield Section("Time-indexed sets", text, ("set", "ham", "arrived", "spam", "arrived"), rows)

    levels = sorted({bisect_right(timeline.fpr, rate + 1e-12) - 1 for rate in _TIMELINE_RATES})
    for index in range(LOOKAHEADS):
        results = {name: lookaheads[index] for name, lookaheads in timeline.algorithms.items()}
        rows = [
            (
                name,
                *(" / ".join(f"{100 * getattr(r, curve)[level]:.1f}" for curve in _CURVES) for level in levels),
                r.at_threshold.fnr,
                r.at_threshold.fpr,
            )
            for name, r in results.items()
        ]
        text = f"Pairs of sets: {next(iter(results.values())).pairs}."
        if not index:
            text += " Spam caught is given as median / median minus mean negative deviation / minimum."
        recall_headers = (f"caught at {100 * timeline.fpr[level]:.2g}% FPR" for level in levels)
        plots = [
            build_roc_plot(title, ((name, timeline.fpr, getattr(r, curve)) for name, r in results.items()))
            for curve, title in _CURVES.items()
        ]
        headers = ("", *recall_headers, "FNR at threshold", "FPR at threshold")
        yield Section(f"Trained on set i, tested on set i+{index + 1}", text, headers, rows, plots)


def _build_rules_section(rules: Mapping[str, RuleHits], mail: DatasetSummary) -> Section:
    rows = [
        (name, estimate_proportion(hits.ham, mail.ham), estimate_proportion(hits.spam, mail.spam), hits.description)
        for name, hits in rules.items()
    ]
    return Section("Rules", "The share of each class that a rule hits.", ("rule", "ham", "spam", "description"), rows)


def _build_preview_sections(preview: Preview) -> Iterator[Section]:
    title = f"Model {preview.model} ({preview.algorithm})"
    text = "Messages by action, under the site's policy and without corrections from reports."
    if preview.model != STARTER_ID:
        text += " Results on its own training mail are too optimistic."
    headers = ("", *next(iter(preview.actions.values())))
    rows = [(label, *(f"{count:,}" for count in counts.values())) for label, counts in preview.actions.items()]
    yield Section(title, text, headers, rows)
    if preview.at_threshold:
        text = "In percent, with 95% intervals in brackets. FNR is spam missed, and FPR is ham flagged."
        yield _build_rates_section(f"{title}: at its threshold", text, {preview.algorithm: preview.at_threshold})
    if preview.ranking:
        ham = sum(preview.actions["ham"].values())
        yield _build_ranking_section(f"{title}: at any threshold", {preview.algorithm: preview.ranking}, ham)
    if preview.notable:
        yield Section(
            "Worth a look",
            "The worst mistakes, and of unlabelled mail the flagged messages nearest to the threshold.",
            ("filed as", "action", "score", "path", "sender", "subject"),
            [(n.label, n.action, f"{n.score:.1f}", n.path, n.sender, n.subject) for n in preview.notable],
        )


def _build_replay_sections(replay: Replay) -> Iterator[Section]:
    rates, periods = replay.at_threshold, replay.periods
    reported = "each error" if replay.feedback == "errors" else "each message"
    text = (
        f"{replay.ham:,} ham and {replay.spam:,} spam in arrival order, from the starter model, with {reported} "
        f"reported at once. False positives: {rates.false_positives:,}. Spam missed: {rates.false_negatives:,}. "
        f"Cost: {replay.cost:,}, at {FALSE_POSITIVE_COST} per false positive and 1 per miss. "
        f"Held: {replay.spam_held:,} spam and {replay.ham_held:,} ham. Rates are in percent, with 95% intervals."
    )
    yield _build_rates_section("Replay", text, {"filterd": rates})
    rankings = {"filterd": replay.ranking}
    if replay.baseline_ranking:
        rankings["4-gram logistic regression"] = replay.baseline_ranking
    yield _build_ranking_section("Replay: at any threshold", rankings, replay.ham)

    scale = min(1, _BAR_WIDTH / max(1, *(period.false_positives + period.false_negatives for period in periods)))
    rows = [
        (
            f"{period.messages:,}",
            f"{period.false_positives:,}",
            f"{period.false_negatives:,}",
            "!" * math.ceil(period.false_positives * scale) + "#" * math.ceil(period.false_negatives * scale),
        )
        for period in periods
    ]
    message_counts = [period.messages for period in periods]
    plots = [
        build_error_plot("Spam missed", message_counts, [period.false_negatives for period in periods]),
        build_error_plot("False positives", message_counts, [period.false_positives for period in periods]),
    ]
    text = "In the bars, ! is for false positives and # for missed spam."
    yield Section("Errors over time", text, ("up to message", "false positives", "missed", ""), rows, plots)
