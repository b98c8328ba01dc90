"""Matches CSS selectors against the elements of a document, from right to left, within a budget of steps."""

import cython
from cython import Py_ssize_t

from filterd.mail.html.tree import Document, Element

_CONDITION_STEPS = cython.declare(Py_ssize_t, 3)


class Condition:
    """An attribute selector or a pseudo-class."""

    def __init__(
        self,
        kind: str,
        name: str = "",
        operator: str = "",
        value: str = "",
        ignores_case: cython.bint = False,
        selectors: list[Selector] | None = None,
    ) -> None:
        self.kind = kind  # "attribute", "is", "not", "has", "anchor", "empty", "lang", "never" or an "nth-" class
        self.name, self.operator, self.value, self.ignores_case = name, operator, value, ignores_case
        self.step = self.offset = 0  # A and B in An+B
        self.selectors = selectors or []


class Selector:
    """A compound selector, linked to the part of the complex selector on its left."""

    def __init__(
        self,
        left: Selector | None = None,
        combinator: str = "",
        conditions: list[Condition] | None = None,
        specificity: cython.longlong = 0,
    ) -> None:
        self.left, self.combinator = left, combinator
        self.keys: list[str] = []  # the type, `.class` and `#id` selectors
        self.folded_keys: list[str] = []
        self.conditions = conditions or []
        self.specificity = specificity  # including `left`


class SelectorMatcher:
    """Once `remaining_steps` is negative, the results are meaningless."""

    def __init__(self, document: Document, max_steps: Py_ssize_t) -> None:
        self.remaining_steps = max_steps
        self._document = document
        self._anchor = -1  # the subject of the `:has()` that is being evaluated

    def match_selector(self, selector: Selector, element: Element) -> cython.bint:
        document = self._document
        element_keys = element.tag.get_keys(document.is_quirks_mode)
        keys: list[str] = selector.folded_keys if document.is_quirks_mode else selector.keys
        self.remaining_steps -= 1 + len(keys) * (len(element_keys) // 4)
        if self.remaining_steps < 0:
            return False
        for key in keys:
            if key not in element_keys:
                return False
        for condition in selector.conditions:
            if not self._match_condition(condition, element):
                return False
        left = selector.left
        if left is None:
            return True
        combinator: str = selector.combinator
        is_sibling = combinator == "+" or combinator == "~"
        is_adjacent = combinator == "+" or combinator == ">"
        while (index := element.previous if is_sibling else element.parent) >= 0 and self.remaining_steps >= 0:
            element = document.get_element(index)
            if self.match_selector(left, element):
                return True
            if is_adjacent:
                break
        return False

    def _match_any(self, selectors: list[Selector], element: Element) -> cython.bint:
        for selector in selectors:
            if self.match_selector(selector, element):
                return True
            if self.remaining_steps < 0:
                break
        return False

    def _match_condition(self, condition: Condition, element: Element) -> cython.bint:
        self.remaining_steps -= _CONDITION_STEPS
        kind: str = condition.kind
        if kind == "attribute":
            return self._match_attribute(condition, element)
        if kind == "is" or kind == "not":
            return self._match_any(condition.selectors, element) == (kind == "is")
        if kind == "has":
            return self._match_relative(condition.selectors, element)
        if kind == "anchor":
            return element.index == self._anchor
        if kind == "empty":
            return element.last_child < 0 and not element.has_text
        if kind == "lang":
            return self._match_language(condition.value, element)
        return kind != "never" and self._match_position(condition, element)

    def _match_attribute(self, condition: Condition, element: Element) -> cython.bint:
        actual = element.tag.attributes.get(condition.name)
        operator: str = condition.operator
        if actual is None or not operator:
            return actual is not None
        expected: str = condition.value
        self.remaining_steps -= (len(actual) + len(expected)) // 8
        if condition.ignores_case:
            actual, expected = actual.lower(), expected.lower()
        if operator == "=":
            return bool(actual == expected)
        if operator == "|=":
            return f"{actual}-".startswith(f"{expected}-")
        if operator == "~=":
            return expected in actual.split()
        if operator == "*=":
            return bool(expected) and expected in actual
        return bool(expected and (actual.startswith(expected) if operator == "^=" else actual.endswith(expected)))

    def _match_position(self, condition: Condition, element: Element) -> cython.bint:
        """Evaluate an `:nth-` pseudo-class."""
        selectors: list[Selector] = condition.selectors
        if selectors and not self._match_any(selectors, element):
            return False
        step: Py_ssize_t = condition.step
        offset: Py_ssize_t = condition.offset
        is_from_end: cython.bint = "last" in condition.kind
        is_by_type: cython.bint = "type" in condition.kind
        position: Py_ssize_t = 1
        sibling = element
        while (index := sibling.next if is_from_end else sibling.previous) >= 0:
            self.remaining_steps -= 1
            if self.remaining_steps < 0 or (step <= 0 and position > offset):
                return False
            sibling = self._document.get_element(index)
            if (
                sibling.tag.name == element.tag.name
                if is_by_type
                else not selectors or self._match_any(selectors, sibling)
            ):
                position += 1
        if not step:
            return position == offset
        return (position - offset) % step == 0 and (position - offset) // step >= 0

    def _match_relative(self, selectors: list[Selector], element: Element) -> cython.bint:
        """Evaluate `:has()`. Its candidates are the descendants of `element`, its later siblings, and theirs."""
        min_depth = element.depth + 1
        selector: Selector
        for selector in selectors:
            while selector.left is not None and selector.left.left is not None:
                selector = selector.left
            if selector.combinator in "+~":
                min_depth = element.depth
        self.remaining_steps -= len(selectors)
        outer_anchor, self._anchor = self._anchor, element.index
        is_match = False
        for index in range(element.index + 1, len(self._document.elements)):
            candidate = self._document.get_element(index)
            if is_match or candidate.depth < min_depth or self.remaining_steps < 0:
                break
            is_match = self._match_any(selectors, candidate)
        self._anchor = outer_anchor
        return is_match

    def _match_language(self, language: str, element: Element) -> cython.bint:
        while "lang" not in element.tag.attributes and element.parent >= 0:
            self.remaining_steps -= _CONDITION_STEPS
            element = self._document.get_element(element.parent)
        return f"{element.tag.attributes.get('lang', '')[:40].lower()}-".startswith(f"{language}-")
