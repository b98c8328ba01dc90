"""Settings as text: the effective values, the commented example, and the reference tables."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

from filterd.config import schema
from filterd.config.settings import RESTART_REQUIRED_KEYS, Settings

_MASK = "(hidden)"
_URL_PASSWORD = re.compile(r"(://[^:/@]*:).*(?=@)|([?&]\w*password=)[^&]*")
_EXAMPLE_HEADER = """\
# filterd's settings. Every one is optional. To change one, remove the `#` before its key.
# Each shows its default, or an example where its comment says what happens when it is unset.
"""


def render_effective_settings(settings: Settings) -> str:
    """As YAML, without the secrets."""
    values = _to_builtins(settings) | {"relay": str(settings.next_hop)}
    if settings.store:
        values["store"] = _URL_PASSWORD.sub(lambda match: (match[1] or match[2]) + _MASK, settings.store)
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)


def render_example() -> str:
    return _EXAMPLE_HEADER + "".join(_generate_example_lines(Settings(), ""))


def render_reference() -> str:
    """Markdown: a table for the top level, and one for each section."""
    defaults = Settings()
    sections: list[tuple[str, msgspec.Struct]] = [("Top level", defaults)]
    sections += [
        (f"`{name}`", value) for name, _, value in _list_members(defaults) if isinstance(value, msgspec.Struct)
    ]
    lines = []
    for title, section in sections:
        lines += ["", f"### {title}", "", "| Key | Type | Default | Meaning |", "|---|---|---|---|"]
        for name, field, value in _list_members(section):
            if not isinstance(value, msgspec.Struct):
                default = "" if field.example is not None or value is None else f"`{_format_inline(value)}`"
                restart = " Needs a restart." if section is defaults and name in RESTART_REQUIRED_KEYS else ""
                type_description = schema.describe_type(field.annotation)
                lines.append(f"| `{name}` | {type_description} | {default} | {field.description}{restart} |")
    return "\n".join(lines[1:]) + "\n"


def _list_members(section: msgspec.Struct) -> list[tuple[str, schema.Field, Any]]:
    return [(name, field, getattr(section, field.name)) for name, field in schema.get_fields(type(section)).items()]


def _generate_example_lines(section: msgspec.Struct, indent: str) -> Iterator[str]:
    for name, field, value in _list_members(section):
        comment = f"{indent}# "
        yield f"\n{textwrap.fill(field.description, 100, initial_indent=comment, subsequent_indent=comment)}\n"
        if isinstance(value, msgspec.Struct):
            yield f"{indent}{name}:"
            yield from _generate_example_lines(value, indent + "  ")
        else:
            example_value = value if field.example is None else field.example
            yield f"{indent}#{name}:{'' if example_value is None else ' ' + _format_inline(example_value)}\n"


def _format_inline(value: Any) -> str:
    return yaml.safe_dump([_to_builtins(value)], default_flow_style=True, sort_keys=False, width=1000).strip()[1:-1]


def _to_builtins(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        return {
            name: _MASK if field.secret and item else _to_builtins(item) for name, field, item in _list_members(value)
        }
    if isinstance(value, dict):
        return {str(key): _to_builtins(item) for key, item in value.items()}
    if isinstance(value, schema.COLLECTION_TYPES):
        return [_to_builtins(item) for item in (sorted(value) if isinstance(value, frozenset) else value)]
    return value if value is None or isinstance(value, int | float) else str(value)
