"""The parser of CSS selectors (Selectors Level 4, without namespaces). `matching` evaluates them."""

import re

from filterd.mail.html.matching import Condition, Selector
from filterd.mail.html.properties import unescape_css
from filterd.mail.memo import BoundedCache

_NAME = r"(?:[\w-]|[^\0-\x7f]|\\[0-9a-fA-F]{1,6}\s?|\\.)++"
_IDENTIFIER = rf"(?!-?\d){_NAME}"
_TOKEN = re.compile(
    rf"""(?P<key>[.#]{_IDENTIFIER})
      | (?P<type>{_IDENTIFIER}|\*)
      | \s*+(?P<combinator>[>+~])\s*+
      | \s*+(?P<end>[,)]|\Z)
      | (?P<descendant>\s++)
      | (?P<attribute>\[\s*+(?P<name>{_IDENTIFIER})\s*+
          (?:(?P<operator>[~|^$*]?=)\s*+(?P<value>"[^"]*+"|'[^']*+'|{_IDENTIFIER})\s*+(?P<flag>[isIS]?)\s*+)?\])
      | (?P<pseudo>::?{_IDENTIFIER}\(?)""",
    re.VERBOSE | re.ASCII,
)
_WHITESPACE = re.compile(r"\s*+")
_NTH = re.compile(r"\s*+(?:(odd)|(even)|([-+]?\d{0,6})n\s*+(?:([-+])\s*+(\d{1,6}))?|([-+]?\d{1,6}))\s*+(\)|of\s)", re.I)
_ARGUMENT = re.compile(r"([^()]*+)\)")
_ALIASES = {
    "first-child": ":nth-child(1)",
    "last-child": ":nth-last-child(1)",
    "only-child": ":nth-child(1):nth-last-child(1)",
    "first-of-type": ":nth-of-type(1)",
    "last-of-type": ":nth-last-of-type(1)",
    "only-of-type": ":nth-of-type(1):nth-last-of-type(1)",
    **dict.fromkeys(("root", "scope"), "html"),
    **dict.fromkeys(("link", "any-link"), "a[href], area[href]"),
    **{name: f"[{name}]" for name in ("checked", "disabled", "required", "open")},
    "enabled": ":is(input, button, select, textarea):not([disabled])",
    "defined": "*",
}
# Valid, but false for every element of a message that was just opened. Pseudo-elements contain no text of the message.
_NEVER_MATCHING = re.compile(
    r":(?:hover|active|focus(?:-within|-visible)?|visited|target|invalid|valid|optional|indeterminate|placeholder-shown"
    r"|:?(?:before|after|first-line|first-letter)|:(?:selection|placeholder|marker|backdrop|-webkit-[a-z-]++))"
)
_ID, _CLASS, _TYPE = 1 << 20, 1 << 10, 1  # specificities
MAX_SELECTOR_LIST_LENGTH = 5000
_MAX_COMPOUNDS = 32
_MAX_NESTING = 8


class _InvalidSelectorError(ValueError):
    pass


class _Parser:
    def __init__(self, source: str) -> None:
        self._source = source
        self._position = 0

    def parse_list(self, depth: int, is_relative: bool = False) -> list[Selector]:
        """Parse up to the closing parenthesis, or at `depth` 0 to the end."""
        selectors = []
        while depth <= _MAX_NESTING:
            selector, terminator = self._parse_complex(depth, is_relative)
            selectors.append(selector)
            if terminator == (")" if depth else ""):
                return selectors
            if terminator != ",":
                break
        raise _InvalidSelectorError

    def _consume(self, pattern: re.Pattern[str]) -> re.Match[str]:
        if not (match := pattern.match(self._source, self._position)):
            raise _InvalidSelectorError
        self._position = match.end()
        return match

    def _parse_complex(self, depth: int, is_relative: bool) -> tuple[Selector, str]:
        self._consume(_WHITESPACE)
        selector = Selector(Selector(conditions=[Condition("anchor")]), " ") if is_relative else Selector()
        is_empty, compound_count = True, 1
        while True:
            token = self._consume(_TOKEN)
            kind = token.lastgroup
            if kind == "combinator" and is_empty and is_relative and compound_count == 1:
                selector.combinator = token[kind]
                compound_count += 1
            elif kind in ("combinator", "descendant", "end"):
                if is_empty or compound_count > _MAX_COMPOUNDS:
                    raise _InvalidSelectorError
                if kind == "end":
                    return selector, token[kind]
                selector = Selector(selector, token["combinator"] or " ", specificity=selector.specificity)
                is_empty, compound_count = True, compound_count + 1
            elif kind == "type" and not is_empty:
                raise _InvalidSelectorError
            else:
                self._add_simple_selector(selector, token, depth)
                is_empty = False

    def _add_simple_selector(self, selector: Selector, token: re.Match[str], depth: int) -> None:
        if token["pseudo"]:
            condition, specificity = self._parse_pseudo_class(token[0].lower(), depth)
            selector.conditions.append(condition)
            selector.specificity += specificity
        elif token["attribute"]:
            value = token["value"] or ""
            value = unescape_css(value[1:-1] if value.startswith(("'", '"')) else value)
            name = unescape_css(token["name"]).lower()
            ignores_case = token["flag"] in ("i", "I") or name in ("lang", "dir", "type", "align", "valign")
            selector.conditions.append(Condition("attribute", name, token["operator"] or "", value, ignores_case))
            selector.specificity += _CLASS
        elif token[0] != "*":
            key = unescape_css(token[0])
            selector.keys.append(key if token["key"] else key.lower())
            selector.folded_keys.append(key.lower())
            selector.specificity += {"#": _ID, ".": _CLASS}.get(token[0][0], _TYPE)

    def _parse_pseudo_class(self, source: str, depth: int) -> tuple[Condition, int]:
        name = source[1:].removesuffix("(")
        if not source.endswith("("):
            if name in _ALIASES:
                return Condition("is", selectors=parse_selector_list(_ALIASES[name])), _CLASS
            if name == "empty" or _NEVER_MATCHING.fullmatch(source):
                return Condition(name if name == "empty" else "never"), _CLASS
        elif name in ("is", "where", "not", "has"):
            selectors = self.parse_list(depth + 1, is_relative=name == "has")
            specificity = 0 if name == "where" else max(selector.specificity for selector in selectors)
            return Condition("is" if name == "where" else name, selectors=selectors), specificity
        elif name in ("nth-child", "nth-last-child", "nth-of-type", "nth-last-of-type"):
            odd, even, step, sign, offset, position, terminator = self._consume(_NTH).groups()
            condition = Condition(name, selectors=[] if terminator == ")" else self.parse_list(depth + 1))
            if step is None:
                condition.step, condition.offset = (2, 1) if odd else (2, 0) if even else (0, int(position))
            else:
                condition.step = int(step if step.strip("+-") else step + "1")
                condition.offset = int(sign + offset) if sign else 0
            return condition, _CLASS + max((selector.specificity for selector in condition.selectors), default=0)
        elif name == "lang":
            return Condition(name, value=self._consume(_ARGUMENT)[1].strip(" '\"").lower()), _CLASS
        raise _InvalidSelectorError


def parse_selector_list(source: str) -> list[Selector]:
    """As in a browser, one invalid selector invalidates the list, which is then empty."""
    try:
        return _Parser(source).parse_list(0) if len(source) <= MAX_SELECTOR_LIST_LENGTH else []
    except _InvalidSelectorError:
        return []


SELECTORS_BY_SOURCE = BoundedCache(parse_selector_list, max_size=2048, max_key_length=300)
