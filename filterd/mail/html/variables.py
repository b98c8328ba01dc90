"""CSS custom properties and `var()`."""

import re

from filterd.mail.html.properties import split_declaration

# A reference whose fallback contains no other reference.
_REFERENCE = re.compile(r"var\(\s*+(--[\w-]++)\s*+(?:,((?:(?!var\()[^()]|\([^()]*+\))*+))?\)", re.IGNORECASE)
_MAX_DEPTH = 8
_MAX_VALUE_LENGTH = 500
_INVALID = "\0"


def define_variables(sources: list[str], inherited: dict[str, str]) -> dict[str, str]:
    """An element's custom properties, given the sources of its declarations in cascade order."""
    declarations = sorted(map(split_declaration, sources), key=lambda declaration: declaration[2])
    defined = {name: value[:_MAX_VALUE_LENGTH] for name, value, _ in declarations if name.startswith("--")}
    if not defined:
        return inherited
    variables = inherited | defined
    return variables | {name: _substitute(value, variables) for name, value in defined.items()}


def expand_declaration(source: str, variables: dict[str, str]) -> list[str]:
    """The declarations without `var()` that `source` stands for."""
    name, value, is_important = split_declaration(source)
    if name.startswith("--"):
        return []
    if "var(" not in value.lower():
        return [source]
    priority = "!important" if is_important else ""
    value = _substitute(value, variables)
    # Unlike an invalid literal, an invalid substitution still overrides earlier declarations.
    return [f"{name}:unset{priority}", *([] if value == _INVALID else [f"{name}:{value}{priority}"])]


def _substitute(value: str, variables: dict[str, str]) -> str:
    def get_value(reference: re.Match[str]) -> str:
        result = variables.get(reference[1], _INVALID)
        return reference[2] if result in (_INVALID, "initial") and reference[2] is not None else result

    for _ in range(_MAX_DEPTH):
        if len(value) > _MAX_VALUE_LENGTH:
            break
        value, count = _REFERENCE.subn(get_value, value)
        if not count:
            return _INVALID if _INVALID in value or "var(" in value.lower() else value
    return _INVALID
