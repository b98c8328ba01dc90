"""Groups a model's contributions into reasons that an administrator can read."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from filterd.features.descriptions import describe_indicator
from filterd.features.rules import RULE_PREFIX
from filterd.model.scan import LEARNED_REASON
from filterd.model.scorers.protocol import Contribution, Reasons

_ABSENT_SUFFIX = " (absent)"
_MEASUREMENT_PREFIXES = ("The number of", "The length of", "The share of", "The average", "The amount of")
_MAX_WORD_COUNT = 6
_MAX_WORD_LENGTH = 40
_MIN_POINTS_FOR_WORDS = 0.5

_WORDING = "The wording is typical of {}"
_HEADERS = "The sender's address and headers are typical of {}"
# The sentence for each contribution kind that sums many features. Kinds with the same sentence are one reason.
_TOPIC_SENTENCES = {
    **dict.fromkeys(("text", "opening", "words"), _WORDING),
    **dict.fromkeys(("author", "shape", "headers"), _HEADERS),
    "route": "The To and list headers and the sending hosts are typical of {}",
    "markup": "The links, attachments and HTML layout are typical of {}",
    "window": "One part of the text, read without the rest, is typical of {}",
    "starter": "Weighing the site's model against the built-in one moves it towards {}",
    "absent": "Features that the message lacks point to {}",
    LEARNED_REASON: "It resembles {} that the filter has learnt from since training",
}
_KINDS_WITHOUT_WORDS = ("shape", "starter", "absent", LEARNED_REASON)
# Tests that move the confidence after the model has scored the message.
ADJUSTMENT_SENTENCES = {
    "GTUBE": "It contains the GTUBE test string",
    "REPORTED_SPAM": "This message, or a near-copy, was reported as spam",
    "REPORTED_HAM": "This message, or a near-copy, was reported as not spam",
    "JUNKED_SENDER": "The recipient reported this sender's earlier mail as spam",
    "RESCUED_SENDER": "The recipient reported this sender's earlier mail as not spam",
}


class Reason(NamedTuple):
    points: float  # positive is towards spam
    sentence: str
    evidence: str = ""
    test: str = ""  # the name of the indicator or rule


def convert_recorded_reasons(reasons: Reasons) -> list[Contribution]:
    """The history has the largest contributions by name, and no words."""
    return [
        Contribution(name, "", value)
        if name in _TOPIC_SENTENCES
        else Contribution(
            "rule" if name.startswith(RULE_PREFIX) else "indicator", name.removeprefix(RULE_PREFIX), value
        )
        for name, value in reasons
    ]


def group_contributions(contributions: Iterable[Contribution], evidence: Mapping[str, str]) -> list[Reason]:
    """Return one reason for each topic, indicator and rule, largest first. Their points have the same sum."""
    by_topic: defaultdict[str, list[Contribution]] = defaultdict(list)
    by_test: defaultdict[tuple[str, str], float] = defaultdict(float)
    for item in contributions:
        if item.name.endswith(_ABSENT_SUFFIX):
            by_topic[_TOPIC_SENTENCES["absent"]].append(item._replace(kind="absent"))
        elif item.kind in _TOPIC_SENTENCES:
            by_topic[_TOPIC_SENTENCES[item.kind]].append(item)
        else:
            by_test[item.kind, item.name] += item.value
    reasons = [_summarize_topic(sentence, items) for sentence, items in by_topic.items()]
    for (kind, name), points in by_test.items():
        sentence = "A rule of this site matches" if kind == "rule" else describe_test(name)
        if sentence.startswith(_MEASUREMENT_PREFIXES):
            sentence += f" is typical of {_name_class(points)}"
        reasons.append(Reason(points, sentence, evidence.get(name, ""), name))
    return sorted(reasons, key=lambda reason: -abs(reason.points))


def describe_test(name: str) -> str:
    phrase = ADJUSTMENT_SENTENCES.get(name) or describe_indicator(name)
    return phrase[:1].upper() + phrase[1:]


def _summarize_topic(sentence: str, contributions: list[Contribution]) -> Reason:
    points = sum(item.value for item in contributions)
    if contributions[0].kind == "window" and contributions[0].name:
        return Reason(points, sentence.format("spam"), f"It starts: “{contributions[0].name}”")
    weights: defaultdict[str, float] = defaultdict(float)  # positive in the direction of `points`
    for kind, name, value in contributions:
        word = name.lower().strip("\"'<>()[],.;:")
        # Header names and the shortest words have weights too, but tell a reader nothing.
        is_informative = not name.endswith(":") and len(word.encode()) > 3 and any(map(str.isalpha, word))
        if is_informative and kind not in _KINDS_WITHOUT_WORDS:
            weights[word] += value if points > 0 else -value
    words = [word for word in sorted(weights, key=weights.__getitem__, reverse=True) if weights[word] > 0]
    quoted = [
        f"“{word[:_MAX_WORD_LENGTH]}{'…' if word[_MAX_WORD_LENGTH:] else ''}”" for word in words[:_MAX_WORD_COUNT]
    ]
    evidence = f"Above all: {', '.join(quoted)}" if quoted and abs(points) >= _MIN_POINTS_FOR_WORDS else ""
    return Reason(points, sentence.format(_name_class(points)), evidence)


def _name_class(points: float) -> str:
    return "spam" if points > 0 else "good mail"
