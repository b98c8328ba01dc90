"""Setup steps as shell commands, built from the files that ship with filterd."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

_DELIMITER = "END_OF_FILTERD"


class Step(NamedTuple):
    title: str
    commands: list[str]


def get_shipped_path(relative_path: str) -> Path:
    """A wheel has `deploy/` and `systemd/` inside the package, and a checkout has them beside it."""
    package = Path(__file__).resolve().parents[1]
    return (package / "bundled" if (package / "bundled").is_dir() else package.parent) / relative_path


def read_shipped_file(relative_path: str, replacements: dict[str, str]) -> str:
    """Return a file of `deploy/` or `systemd/`, with each key of `replacements` replaced in a single pass."""
    text = get_shipped_path(relative_path).read_text()
    pattern = "|".join(map(re.escape, replacements))
    return re.sub(pattern, lambda match: replacements[match[0]], text) if replacements else text


def format_command(*words: str | Path) -> str:
    return shlex.join(map(str, words))


def format_write_command(path: Path, text: str, *, append: bool = False) -> str:
    # The blank line ends a last line that has no line break.
    operator, separator = (">>", "\n") if append else (">", "")
    return f"cat {operator} {format_command(path)} <<'{_DELIMITER}'\n{separator}{text.strip()}\n{_DELIMITER}"


def format_script(steps: list[Step]) -> str:
    sections = [f"# {number}. {step.title}\n" + "\n".join(step.commands) for number, step in enumerate(steps, 1)]
    return "\n\n".join(sections) + "\n"
