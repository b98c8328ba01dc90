"""The daemon's log: plain lines on standard error, for journald or a container runtime to timestamp and store."""

import os
import re
import traceback

from filterd.common.envelope import Envelope
from filterd.common.errors import FilterdError

_MAX_LOGGED_RECIPIENTS = 10
_MAX_VALUE_LENGTH = 254
_UNSAFE = re.compile(rb"[^!-+\--;=?-\[\]-~]")  # all but visible ASCII, and the , < > \ that the line itself uses


def write_log(line: str) -> None:
    # One write a line keeps the workers' lines apart, at a fifth of the logging module's cost.
    try:  # noqa: SIM105
        os.write(2, f"filterd: {line}\n".encode(errors="replace"))
    except OSError:
        pass  # a full disk or a closed pipe must not stop the mail


def log_failure(summary: str, error: BaseException) -> None:
    write_log(f"{summary}: {describe_error(error)}")


def describe_error(error: BaseException) -> str:
    """One line. An unexpected error includes the source locations where it was raised."""
    if isinstance(error, FilterdError | OSError):
        return repr(str(error))[1:-1]
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    locations = " < ".join(f"{frame.filename.rpartition('/')[2]}:{frame.lineno}" for frame in reversed(frames))
    return f"{type(error).__name__}: {repr(str(error)[:300])[1:-1]} (at {locations})"


def format_envelope(envelope: Envelope) -> str:
    """The sender, recipients and queue id, escaped so that no address can pass for another field."""
    recipients = ",".join(
        [f"<{_escape_value(recipient.address)}>" for recipient in envelope.recipients[:_MAX_LOGGED_RECIPIENTS]]
    )
    if len(envelope.recipients) > _MAX_LOGGED_RECIPIENTS:
        recipients += f",+{len(envelope.recipients) - _MAX_LOGGED_RECIPIENTS}"
    fields = f"from=<{_escape_value(envelope.sender)}> to={recipients or '-'}"
    if envelope.sasl_login:
        fields += f" sasl_username={_escape_value(envelope.sasl_login)}"
    for name, value in envelope.client:
        if name == b"IDENT":
            return f"{fields} queue_id={_escape_value(value)}"
    return fields


def _escape_value(value: bytes) -> str:
    return _UNSAFE.sub(_escape_byte, value[:_MAX_VALUE_LENGTH]).decode()


def _escape_byte(match: re.Match[bytes]) -> bytes:
    return b"\\x%02x" % match[0][0]
