"""Untrusted text in a form that is safe to display."""


def make_printable(text: str | bytes) -> str:
    """One line with nothing that a terminal, a database or the direction of the surrounding text would obey."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)
