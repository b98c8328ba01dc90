"""Names and domains that a reader could take for the site's own."""

import re
from functools import lru_cache
from itertools import accumulate, permutations

lazy from anyascii import anyascii

from filterd.common.domains import decode_domain, get_registrable_domain
from filterd.features.phishing.domains import has_cheap_suffix, parse_word_set
from filterd.mail.findings import create_findings
from filterd.mail.text.confusables import normalize_confusables

_SIMILAR_CHARACTERS = str.maketrans("i1!|0345$7", "lllloeasst")
# A symbol stands for a letter only inside a word.
_WORD = re.compile(r"[a-z0-9$]++(?:[!|][a-z0-9$]++)*+")
_TITLES = parse_word_set("dr mr mrs ms prof jr sr phd")
_RIGHT_TO_LEFT_OVERRIDE = "\u202e"
_MIN_MISSPELLED_WORD_LENGTH = 6  # one edit of a shorter name is often another person's name
_MIN_MISSPELLED_LABEL_LENGTH = 7
_MIN_MISSPELLED_LABEL_LENGTH_WITH_SUFFIX = 5
_MIN_EMBEDDED_LABEL_LENGTH = 4
_AFFIXES = parse_word_set(
    """account accounts admin billing ceo corp email exec finance group help helpdesk hr inc invoice invoices it llc
    login ltd mail office payment payments payroll portal secure security sso staff support team webmail"""
)


def split_skeleton(text: str) -> list[str]:
    """Return the words of `text` in a form that is equal for strings that look alike."""
    if not text.isascii():
        text = anyascii(normalize_confusables(text, create_findings()))
    return [
        word.translate(_SIMILAR_CHARACTERS).replace("rn", "m").replace("vv", "w")
        for word in _WORD.findall(text.lower())
    ]


def differs_by_one_edit(first: str, second: str) -> bool:
    """Whether one insertion, deletion, substitution or transposition makes the strings equal."""
    if abs(len(first) - len(second)) > 1 or first == second:
        return False
    pairs = enumerate(zip(first, second, strict=False))
    start = next((index for index, (one, other) in pairs if one != other), min(len(first), len(second)))
    first, second = first[start:], second[start:]
    return (
        first[1:] == second[1:]
        or first[1:] == second
        or first == second[1:]
        or (first[1::-1] == second[:2] and first[2:] == second[2:])
    )


class ProtectedNames:
    """Finds a name in any word order, case, script or spacing, and with one misspelling."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = []
        for name in names:
            words = split_skeleton(name)
            words = [word for word in words if len(word) > 1 and word not in _TITLES] or words
            # Senders drop middle names, or the second of two surnames.
            surnames = [word for word in words[1:-1] if len(word) > 3] + words[1:][-1:]
            pairs = [[words[0], surname] for surname in surnames] or [words]
            spellings = {"".join(order) for pair in pairs for order in permutations(pair)} | {"".join(words)}
            self._names.append((name, pairs, spellings))
        self.find_name = lru_cache(maxsize=4096)(self._find_name)

    def _find_name(self, display_name: str) -> str | None:
        if _RIGHT_TO_LEFT_OVERRIDE in display_name:
            display_name += " " + display_name[::-1]
        if "@" in display_name:
            display_name += " " + display_name.replace("@", "a")
        words = split_skeleton(display_name)
        joined = "".join(words)
        boundaries = {0, *accumulate(map(len, words))}

        def contains_word(word: str) -> bool:
            return word in joined and any(
                joined.startswith(word, start) and start + len(word) in boundaries for start in boundaries
            )

        def contains_misspelling(word: str) -> bool:
            return len(word) >= _MIN_MISSPELLED_WORD_LENGTH and any(differs_by_one_edit(word, each) for each in words)

        for name, pairs, spellings in self._names:
            if len(pairs[0]) == 1:  # a single word, such as Payroll, also occurs in other senders' names
                if joined in spellings:
                    return name
            elif any(map(contains_word, spellings)) or any(
                contains_word(one) and (contains_word(other) or contains_misspelling(other))
                for pair in pairs
                for one, other in permutations(pair)
            ):
                return name
        return None


class OwnDomains:
    def __init__(self, domains: tuple[str, ...]) -> None:
        self._domains = domains
        self._suffixes = tuple(f".{domain}" for domain in domains)
        self._organizations = set(map(get_registrable_domain, domains))
        self.find_imitated = lru_cache(maxsize=4096)(self._find_imitated)

    def contains_host(self, host: str) -> bool:
        return f".{host}".endswith(self._suffixes)

    def _find_imitated(self, host: str) -> tuple[str, bool] | None:
        """Return the domain that `host` imitates, and whether it is a disguise that no real name has by chance."""
        candidate = get_registrable_domain(host)
        if candidate in self._organizations or self.contains_host(host):
            return None
        for domain in sorted(self._organizations):
            if _is_disguise(host, candidate, domain):
                return domain, True
            if _is_variation(candidate, domain):
                return domain, False
        return None


def _split_domain(domain: str) -> tuple[str, str]:
    label, _, suffix = decode_domain(domain).partition(".")
    return label, suffix


def _join_skeleton(text: str) -> str:
    return "".join(split_skeleton(text))


def _is_disguise(host: str, candidate: str, domain: str) -> bool:
    """For example.org: examp1e.net, example-org.net and example.org.other.net."""
    label, own_label = _split_domain(candidate)[0], _split_domain(domain)[0]
    skeleton = _join_skeleton(label)
    is_homoglyph = label.replace("-", "") != own_label.replace("-", "") and skeleton == _join_skeleton(own_label)
    if len(own_label) < _MIN_EMBEDDED_LABEL_LENGTH:
        return is_homoglyph and not (label.isascii() and label.isalpha())
    is_prefixed = f".{host}".removesuffix(candidate).endswith(f".{domain}.")
    return is_homoglyph or is_prefixed or skeleton == _join_skeleton(decode_domain(domain))


def _is_variation(candidate: str, domain: str) -> bool:
    """For example.com: exmaple.com, example.co, example.top and example-payroll.net, but not example.net."""
    (label, suffix), (own_label, own_suffix) = _split_domain(candidate), _split_domain(domain)
    if len(own_label) < _MIN_EMBEDDED_LABEL_LENGTH:
        return False
    if label == own_label:
        # Most country codes are one edit apart.
        return has_cheap_suffix(candidate) or (len(own_suffix) > 2 and differs_by_one_edit(suffix, own_suffix))
    min_length = _MIN_MISSPELLED_LABEL_LENGTH_WITH_SUFFIX if suffix == own_suffix else _MIN_MISSPELLED_LABEL_LENGTH
    if len(own_label) >= min_length and differs_by_one_edit(label, own_label):
        return True
    compact, own_compact = label.replace("-", ""), own_label.replace("-", "")
    return compact == own_compact or not _AFFIXES.isdisjoint(
        {compact.removeprefix(own_compact), compact.removesuffix(own_compact)} - {compact}
    )
