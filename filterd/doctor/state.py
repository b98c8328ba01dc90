"""Checks of the model and the store."""

from collections.abc import Iterator
from contextlib import closing

from filterd.common.errors import FilterdError
from filterd.config.settings import Settings
from filterd.doctor import Finding, report_note, report_ok, report_problem
from filterd.model.active import load_active_model
from filterd.model.scorers.rules import RuleScorer
from filterd.policy.overrides import find_unknown_overrides
from filterd.store import open_model_repository, open_store

_TRAINING_FIX = "run `filterd train --spam DIR --ham DIR`"


def check_model(settings: Settings) -> Iterator[Finding]:
    try:
        model = load_active_model(open_model_repository(settings))
    except (FilterdError, OSError) as error:
        yield report_problem(
            f"the model does not load: {error}", f"run this as filterd's user; if it is damaged, {_TRAINING_FIX}"
        )
        return
    if model.is_outdated:
        yield report_problem(f"model {model.id} is from an older release, and only tags", _TRAINING_FIX)
    elif model.is_starter:
        yield report_note("the starter model is in use: it only tags, and is not trained on your mail", _TRAINING_FIX)
    elif model.metadata.quarantine_threshold is None:
        yield report_note(f"model {model.id} only tags", "to hold spam as well, train on 1,000 ham messages or more")
    else:
        yield report_ok(f"model {model.id} loads")
    rule_names = model.scorer.rules.definitions if isinstance(model.scorer, RuleScorer) else ()
    for name in find_unknown_overrides(settings.policy, rule_names):
        yield report_problem(
            f"policy.overrides has {name}, which is neither a test nor a rule of model {model.id}",
            "correct the name, or train with the rule file that defines it",
        )


def check_store(settings: Settings) -> Iterator[Finding]:
    try:
        with closing(open_store(settings)) as store:
            store.check_writable()
            totals = store.quarantine.get_totals()
            spare_bytes = store.database.get_spare_bytes()
    except (FilterdError, OSError) as error:
        location = "the database server and the `store` URL" if settings.store else f"{settings.state}'s owner and disk"
        yield report_problem(f"the store cannot be written: {error}", f"check {location}")
        return
    yield report_ok(f"the store can be written, and holds {totals.messages} message(s)")
    if spare_bytes <= 0:
        yield report_problem(
            f"the disk of {settings.state} is almost full, so spam is tagged and delivered instead of held",
            "free disk space, or delete held mail",
        )
    if totals.size > 0.9 * totals.max_size:
        yield report_problem(
            "the quarantine is nearly full; when it is, spam is tagged and delivered",
            "delete held mail, set `quarantine.retention_days`, or raise `quarantine.max_megabytes`",
        )
