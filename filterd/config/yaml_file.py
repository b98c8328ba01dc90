"""A YAML file to a struct, with errors that name the file, the line and the likely fix."""

import re
import types
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import yaml

from filterd.common.errors import FilterdError
from filterd.config import schema

_COMMENT = re.compile(rb"(?<![^ \t\r\n])#[^\r\n]*")


def read_yaml[T: msgspec.Struct](path: Path, struct: type[T], overrides: Mapping[str, Any] | None = None) -> T:
    """Read `path` as a `struct`. Top-level `overrides` take precedence. Paths are relative to the file."""
    return _StructReader(path, struct).read_section(compose_yaml(path), struct, "", overrides or {})


def compose_yaml(path: Path) -> yaml.Node:
    """Parse `path` into nodes, which carry their line numbers."""
    try:
        root: yaml.Node | None = yaml.compose(_normalize_yaml_text(path.read_bytes()), Loader=yaml.CSafeLoader)
    except OSError as error:
        raise FilterdError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" {error.context} on line {error.context_mark.line + 1}" if error.context_mark else ""
        raise FilterdError(
            f"{path}:{line}: not valid YAML: {error.problem}{context}; indent with spaces, line up the keys of a "
            "section, and put quotes around a value that has `: ` in it or starts with punctuation"
        ) from None
    except yaml.reader.ReaderError as error:
        raise FilterdError(f"{path}: not UTF-8 text at offset {error.position}; save it in that encoding") from None
    return root or yaml.MappingNode("", [])


def _normalize_yaml_text(content: bytes) -> str:
    """Repair what editors and pasting leave: trailing tabs, no-break spaces as indentation, 8-bit comments."""
    content = _COMMENT.sub(lambda comment: comment[0].decode(errors="replace").encode(), content)
    lines = re.split(r"\r\n?|\n", yaml.reader.Reader(content).prefix(len(content)).strip("\ufeff\0"))
    return re.sub(r"(?m)^[ \xa0]+", lambda indent: " " * len(indent[0]), "\n".join(map(str.rstrip, lines)) + "\n")


def _is_empty(node: yaml.Node) -> bool:
    return bool(node.tag.endswith(":null"))


class _StructReader:
    def __init__(self, path: Path, root: type[msgspec.Struct]) -> None:
        self._path = path
        self._root = root

    def read_section[T: msgspec.Struct](
        self, node: yaml.Node, struct: type[T], scope: str, overrides: Mapping[str, Any]
    ) -> T:
        fields = schema.get_fields(struct)
        values, keys = {}, {}
        for name, key, value in self._read_entries(node, scope, lambda text: text.strip().lower().replace("-", "_")):
            if name not in fields:
                raise self._make_error(key, scope, f"unknown key `{key.value}`{self._suggest_key(name, struct)}")
            field = fields[name]
            keys[name] = key
            if not _is_empty(value):
                values[field.name] = self._read_value(
                    value, field.annotation, f"{scope}.{name}".lstrip("."), field.secret
                )
            elif types.NoneType in schema.get_union_members(field.annotation):
                values[field.name] = None
        if missing := [name for name, field in fields.items() if field.required and field.name not in values]:
            raise self._make_error(node, scope, f"add the key `{missing[0]}`")
        try:
            return struct(**{**values, **overrides})
        except ValueError as error:
            error_node = keys.get(error.key, node) if isinstance(error, schema.SettingError) else node
            raise self._make_error(error_node, scope, str(error)) from None

    def _read_value(self, node: yaml.Node, annotation: Any, scope: str, is_secret: bool = False) -> Any:
        value_type = schema.strip_annotated(schema.get_union_members(annotation)[0])
        container, item_types = typing.get_origin(value_type), typing.get_args(value_type)
        if schema.is_struct(value_type):
            return self.read_section(node, value_type, scope, {})
        if container in schema.COLLECTION_TYPES:
            items = node.value if isinstance(node, yaml.SequenceNode) else [node]
            return container(self._read_value(item, item_types[0], scope) for item in items if not _is_empty(item))
        if container is dict:
            entries = self._read_entries(node, scope, lambda text: schema.parse_value(text, item_types[0]))
            return {name: self._read_value(value, item_types[1], f"{scope}.{name}") for name, _, value in entries}
        if not isinstance(node, yaml.ScalarNode):
            raise self._make_error(node, scope, f"expected {schema.describe_type(annotation)}, not a list or a section")
        if "\ufffd" in node.value:
            raise self._make_error(node, scope, "this is not UTF-8; save the file in that encoding")
        try:
            value = schema.parse_value(node.value, annotation)
        except ValueError as error:
            # The error may reach a log.
            problem = f"expected {schema.describe_type(annotation)}" if is_secret else str(error)
            raise self._make_error(node, scope, problem) from None
        return self._path.absolute().parent / value.expanduser() if isinstance(value, Path) else value

    def _read_entries(
        self, node: yaml.Node, scope: str, read_key: typing.Callable[[str], Any]
    ) -> Iterator[tuple[Any, yaml.Node, yaml.Node]]:
        if _is_empty(node):
            return
        if not isinstance(node, yaml.MappingNode):
            raise self._make_error(node, scope, "expected `key: value` lines, with a space after each colon")
        key_lines: dict[Any, int] = {}
        for key, value in node.value:
            try:
                name = read_key(str(key.value))
            except ValueError as error:
                raise self._make_error(key, scope, str(error)) from None
            if name in key_lines:
                raise self._make_error(
                    key, scope, f"`{name}` is already set on line {key_lines[name]}; keep one of the two"
                )
            key_lines[name] = key.start_mark.line + 1
            yield name, key, value

    def _suggest_key(self, name: str, struct: type[msgspec.Struct]) -> str:
        if sections := list(_find_sections_with_key(name, self._root, "")):
            return "; it belongs " + " or ".join(
                f"under `{section}`" if section else "at the top level" for section in sections
            )
        known = schema.get_fields(struct)
        return schema.suggest_correction(name, known) or f"; the keys here are {', '.join(known)}"

    def _make_error(self, node: yaml.Node, scope: str, problem: str) -> FilterdError:
        line = node.start_mark.line + 1 if node.start_mark else 1
        return FilterdError(f"{self._path}:{line}: {scope + ': ' if scope else ''}{problem}")


def _find_sections_with_key(name: str, struct: type[msgspec.Struct], scope: str) -> Iterator[str]:
    for key, field in schema.get_fields(struct).items():
        if key == name:
            yield scope
        if schema.is_struct(value_type := schema.strip_annotated(field.annotation)):
            yield from _find_sections_with_key(name, value_type, f"{scope}.{key}".lstrip("."))
