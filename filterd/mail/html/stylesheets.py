"""A document's style sheets: their rules, indexed by the key of the rightmost compound selector."""

import cython
from cython import Py_ssize_t

from filterd.mail.html.matching import Selector, SelectorMatcher
from filterd.mail.html.media import ALL_SCREENS, SCREENS_BY_AT_RULE
from filterd.mail.html.selectors import MAX_SELECTOR_LIST_LENGTH, SELECTORS_BY_SOURCE
from filterd.mail.html.styles import Style
from filterd.mail.html.tags import Tag
from filterd.mail.html.tree import Document, Element

if not cython.compiled:
    from filterd.common.buffers import slice_bytes
    from filterd.mail.html.styles import find_delimiter, parse_style, remove_comments

_REVEALED = cython.declare(
    Style,
    parse_style(b"display:block!important;overflow:visible!important;opacity:1!important;visibility:visible!important"),
)
_PARSING_STEPS = cython.declare(Py_ssize_t, 8)  # for each character of a selector


class StyleSheets:
    def __init__(self, document: Document, max_steps: Py_ssize_t) -> None:
        self.matcher = SelectorMatcher(document, max_steps)
        self._document = document
        self._present_keys: set[str] | None = None
        # Each rule is its specificity and order, its selector and its style.
        self._rules_by_key: dict[str, list[tuple[int, Selector, Style]]] = {}
        self._rules_by_tag: dict[str, list[tuple[int, Selector, Style]]] = {}  # the candidates, sorted
        self._rule_count = 0

    def add_sheet(self, css: bytes) -> cython.int:
        css = remove_comments(css)
        enclosing: list[tuple[str, int]] = []
        selectors = ""  # of the innermost open style rule
        screens: cython.int = ALL_SCREENS
        block_start: Py_ssize_t = 0
        start: Py_ssize_t = 0  # of a declaration or a prelude
        while start <= len(css):
            end = find_delimiter(css, start)
            if end == len(css) or css[end] == ord("}"):
                if selectors and screens and self._can_match(selectors):
                    self._add_rule(selectors, screens, slice_bytes(css, block_start, end))
                if enclosing:
                    selectors, screens = enclosing.pop()
                block_start = end + 1
            elif css[end] == ord("{"):
                if selectors and screens and self._can_match(selectors):
                    self._add_rule(selectors, screens, slice_bytes(css, block_start, start))
                enclosing.append((selectors, screens))
                prelude = css[start:end].decode().strip()
                if prelude.startswith(("<!--", "-->")):
                    prelude = prelude.replace("<!--", "").replace("-->", "").strip()
                if prelude.startswith("@"):
                    screens &= SCREENS_BY_AT_RULE[prelude]
                elif screens:
                    selectors = _nest_selectors(selectors, prelude) if selectors else prelude
                    if not 0 < len(selectors) <= MAX_SELECTOR_LIST_LENGTH:
                        screens = 0
                block_start = end + 1
            start = end + 1
        return 0

    def find_styles(self, element: Element) -> list[Style] | None:
        """The styles of the rules that match `element`, in cascade order."""
        if not self._rules_by_key or self.matcher.remaining_steps < 0:
            return None
        rules: list[tuple[int, Selector, Style]] | None = self._rules_by_tag.get(element.tag.source)
        if rules is None:
            rules = []
            for key in element.tag.get_keys(True):
                if (rules_of_key := self._rules_by_key.get(key)) is not None:
                    rules.extend(rules_of_key)
            if len(rules) > 1:
                rules.sort()
            self._rules_by_tag[element.tag.source] = rules
        styles: list[Style] | None = None
        for rule in rules:
            if self.matcher.match_selector(rule[1], element):
                styles = [] if styles is None else styles
                styles.append(rule[2])
                self.matcher.remaining_steps -= 4
        return styles if self.matcher.remaining_steps >= 0 else None

    def _add_rule(self, prelude: str, screens: cython.int, block: bytes) -> cython.int:
        style: Style = parse_style(block)
        if screens != ALL_SCREENS:
            # A responsive layout hides a block and shows it again on some screens, where a reader sees it.
            if not style.is_displayed():
                return 0
            style = _REVEALED
        if not (style.declared or style.uses_variables):
            return 0
        self.matcher.remaining_steps -= _PARSING_STEPS * len(prelude)
        selector: Selector
        for selector in SELECTORS_BY_SOURCE[prelude]:
            key = min(selector.folded_keys) if selector.folded_keys else "*"  # "#" and "." sort before names
            if key == "*" or self._is_present(key):
                self._rule_count += 1
                rule = (selector.specificity << 20 | self._rule_count, selector, style)
                self._rules_by_key.setdefault(key, []).append(rule)
        return 0

    def _is_present(self, key: str) -> cython.bint:
        if self._present_keys is None:
            self._present_keys = {"html", "head", "body", "tbody", "tr"}
            tag: Tag
            for tag in self._document.tags.values():
                if tag.is_start:
                    for tag_key in tag.get_keys(True):
                        self._present_keys.add(tag_key)
        return key in self._present_keys

    def _can_match(self, prelude: str) -> cython.bint:
        """False if each selector in `prelude` needs a name, class or id that the document lacks, as most do."""
        self.matcher.remaining_steps -= 1 + len(prelude) // 8
        if self.matcher.remaining_steps < 0:
            return False
        is_possible = True
        position: Py_ssize_t = 0
        while position < len(prelude):
            character = prelude[position]
            start = position
            position += 1
            if character in "(\\\"'":
                return True
            if character == ",":
                if is_possible:
                    return True
                is_possible = True
            elif character == "[":
                position = prelude.find("]", position) + 1 or len(prelude)
            elif is_possible and character not in " \t\n\r\f>+~*":
                while position < len(prelude) and prelude[position] not in " \t\n\r\f>+~*,.#:[(\\":
                    position += 1
                is_possible = character == ":" or self._is_present(prelude[start:position].lower())
        return is_possible


@cython.cfunc
def _nest_selectors(parent: str, nested: str) -> str:
    if (nested.count("&") + nested.count(",") + 1) * len(parent) > MAX_SELECTOR_LIST_LENGTH:
        return ""
    selectors = [nested] if "(" in nested else nested.split(",")
    return ",".join([(each if "&" in each else "& " + each).replace("&", f":is({parent})") for each in selectors])
