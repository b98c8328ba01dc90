"""Reading a settings struct's annotations: each field's name, description and type."""

import difflib
import functools
import math
import types
import typing
from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

COLLECTION_TYPES = (tuple, list, frozenset)

_BOOLEAN_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_TYPE_DESCRIPTIONS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", Path: "a path"}
_TYPO_SIMILARITY = 0.75


class Field(NamedTuple):
    name: str
    annotation: Any
    required: bool
    description: str
    example: Any  # shown in place of a default that is empty or depends on the machine
    secret: bool


@functools.cache
def get_fields(struct: type[msgspec.Struct]) -> dict[str, Field]:
    fields = {}
    for field in msgspec.structs.fields(struct):
        metadata = [meta for meta in getattr(field.type, "__metadata__", ()) if isinstance(meta, msgspec.Meta)]
        fields[field.encode_name] = Field(
            field.name,
            field.type,
            field.required,
            description=next((meta.description for meta in metadata if meta.description), ""),
            example=next((meta.examples[0] for meta in metadata if meta.examples), None),
            secret=any(meta.extra and meta.extra.get("secret") for meta in metadata),
        )
    return fields


def strip_annotated(annotation: Any) -> Any:
    return annotation.__origin__ if typing.get_origin(annotation) is Annotated else annotation


def get_union_members(annotation: Any) -> list[Any]:
    """The members of a union, or the type alone, each with its constraints."""
    if typing.get_origin(strip_annotated(annotation)) in (typing.Union, types.UnionType):
        return [member for part in typing.get_args(strip_annotated(annotation)) for member in get_union_members(part)]
    return [annotation]


def is_struct(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, msgspec.Struct)


def describe_type(annotation: Any) -> str:
    """What a type accepts, in words."""
    return " or ".join(
        _describe_member(member) for member in get_union_members(annotation) if member is not types.NoneType
    )


def _describe_member(annotation: Any) -> str:
    value_type = strip_annotated(annotation)
    if choices := _get_choices(value_type):
        return " or ".join(map(str, choices))
    if typing.get_origin(value_type) in COLLECTION_TYPES:
        return "a list"
    if is_struct(value_type) or typing.get_origin(value_type) is dict:
        return "a section of `key: value` lines"
    description: str = _TYPE_DESCRIPTIONS.get(value_type) or getattr(value_type, "SHAPE", "text")
    for meta in getattr(annotation, "__metadata__", ()):
        for bound, phrase in (("gt", "above"), ("ge", "from"), ("le", "up to"), ("lt", "below")):
            if (limit := getattr(meta, bound, None)) is not None:
                description += f" {phrase} {limit:,.0f}" if limit >= 10_000 else f" {phrase} {limit}"
        if min_length := getattr(meta, "min_length", None):
            description += f" of {min_length} characters or more"
    return description


def _get_choices(value_type: Any) -> tuple[Any, ...]:
    if isinstance(value_type, type) and issubclass(value_type, Enum):
        return tuple(member.value for member in value_type)
    return typing.get_args(value_type) if typing.get_origin(value_type) is Literal else ()


def parse_value(text: str, annotation: Any) -> Any:
    """Parse `text` as `annotation` requires, so that `no` and `1:30` stay strings where a string is expected."""
    for member in get_union_members(annotation):
        value_type, word = strip_annotated(member), text.strip().lower()
        if value_type is bool and word in _BOOLEAN_WORDS:
            return _BOOLEAN_WORDS[word]
        if hasattr(value_type, "SHAPE") or value_type is Path:
            return value_type(text.strip())
        try:
            value = msgspec.convert(text if value_type is str else word, member, strict=False)
        except msgspec.ValidationError:
            continue
        if value is not None and not (isinstance(value, float) and not math.isfinite(value)):
            return value
    choices = [
        str(choice) for member in get_union_members(annotation) for choice in _get_choices(strip_annotated(member))
    ]
    raise ValueError(f"expected {describe_type(annotation)}, not {text!r}{suggest_correction(text.lower(), choices)}")


def suggest_correction(word: str, candidates: Iterable[str]) -> str:
    known = list(candidates)
    same_prefix = [name for name in known if name.partition("_")[0] == word.partition("_")[0]]
    matches = difflib.get_close_matches(word, known, 1, _TYPO_SIMILARITY) or difflib.get_close_matches(
        word, same_prefix, 1
    )
    return f"; did you mean `{matches[0]}`?" if matches else ""


class SettingError(ValueError):
    """A cross-check that failed. `key` is the setting to change, so that the error can name its line."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key
