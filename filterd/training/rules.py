"""The rules file, and training with it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from filterd.common.errors import FilterdError
from filterd.config.schema import suggest_correction
from filterd.config.yaml_file import compose_yaml, read_yaml
from filterd.features.descriptions import INDICATOR_DESCRIPTIONS
from filterd.features.meta_rules import MetaRule
from filterd.features.rules import Rule, RuleError, RuleSet
from filterd.mail.message import Message
from filterd.training.examples import Example
from filterd.training.learner import FitResult, Learner

_NAME = re.compile(r"(?!(?:AND|OR|NOT)$)[A-Z_][A-Z0-9_]{0,59}")


class _RuleName(str):
    SHAPE = "a rule's name"

    def __new__(cls, text: str) -> _RuleName:
        if not _NAME.fullmatch(text.upper()):
            raise ValueError(f"{text!r} is no rule name; use up to 60 letters, digits and _, and start with a letter")
        if text.upper() in INDICATOR_DESCRIPTIONS:
            raise ValueError(f"{text.upper()} is one of filterd's own tests; choose another name")
        return super().__new__(cls, text.upper())


class _RulesFile(msgspec.Struct):
    rules: dict[_RuleName, Rule]


def read_rules(path: Path) -> RuleSet:
    definitions = {str(name): rule for name, rule in read_yaml(path, _RulesFile).rules.items()}
    known = definitions.keys() | INDICATOR_DESCRIPTIONS.keys()
    try:
        for name, rule in definitions.items():
            if rule.meta and (unknown := sorted(MetaRule(rule.meta).names - known)):
                raise RuleError(name, f"there is no rule {unknown[0]}{suggest_correction(unknown[0], known)}")
        return RuleSet(definitions)
    except RuleError as error:
        raise FilterdError(f"{path}:{_find_rule_line(error.name, path)}: rules.{error.name}: {error}") from None


def _find_rule_line(name: str, path: Path) -> int:
    ((_, rules),) = compose_yaml(path).value
    return next(int(key.start_mark.line) + 1 for key, _ in rules.value if _RuleName(key.value.strip()) == name)


@dataclass(frozen=True)
class RuleLearner:
    """Puts the rules into the model of a learner that uses them as indicators."""

    learner: Learner
    rules: RuleSet

    def extract_row(self, message: Message, is_spam: bool) -> Any:
        return self.learner.extract_row(message, is_spam)

    def fit(self, examples: Sequence[Example]) -> FitResult:
        fit = self.learner.fit(examples)
        settings = fit.parameters.settings | {"rules": self.rules.to_json()}
        return replace(fit, parameters=replace(fit.parameters, settings=settings))
