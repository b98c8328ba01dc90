"""Tests that force an action, whatever the model's score."""

import difflib
from collections.abc import Collection, Iterable

from filterd.common.action import Action
from filterd.common.errors import FilterdError
from filterd.config.policy import Policy
from filterd.features.phishing import INDICATOR_DESCRIPTIONS
from filterd.model.scan import Scan
from filterd.policy.scopes import Scope
from filterd.policy.verdict import SEVERITY

# Tagged under any model, unless `policy.overrides` names the test.
TAGGED_BY_DEFAULT = frozenset(
    ("RISKY_ATTACHMENT", "DMARC_POLICY_FAILED", "PROTECTED_NAME", "LOOKALIKE_DOMAIN", "OWN_DOMAIN_SPOOFED")
)
_TYPO_SIMILARITY = 0.85


def find_overrides(scan: Scan, scopes: Iterable[Scope]) -> tuple[tuple[Action, str] | None, str | None]:
    """The most severe configured override with its test, and any test that is tagged by default."""
    configured = {name: action for scope in reversed(list(scopes)) for name, action in scope.overrides.items()}
    hits = [
        (Action(action), str(name))
        for name, action in configured.items()
        if action != "score" and (name in scan.tests or name in scan.rule_hits or scan.indicators.get(name))
    ]
    default = next((test for test in scan.tests if test in TAGGED_BY_DEFAULT and test not in configured), None)
    return max(hits, key=lambda hit: SEVERITY[hit[0]], default=None), default


def find_unknown_overrides(policy: Policy, rule_names: Collection[str] = ()) -> list[str]:
    known = {*INDICATOR_DESCRIPTIONS, "GTUBE", *rule_names}
    return sorted({name for scope in policy.list_scopes() for name in scope.overrides} - known)


def reject_misspelt_overrides(policy: Policy) -> None:
    """Any other unknown name may be a rule of the model, which `doctor` checks."""
    for name in find_unknown_overrides(policy):
        if similar := difflib.get_close_matches(name, INDICATOR_DESCRIPTIONS, 1, _TYPO_SIMILARITY):
            raise FilterdError(f"policy.overrides: there is no test {name}; did you mean `{similar[0]}`?")
