"""The words that a sender obfuscated, for display."""

from difflib import SequenceMatcher

from filterd.mail.message import Message

_MAX_COMPARED_WORDS = 1000


def find_obfuscated_words(message: Message) -> list[tuple[str, str]]:
    """Return each word that was obfuscated with digits or punctuation, as written and as decoded."""
    written, read = (
        text.decode(errors="replace").lower().split()[:_MAX_COMPARED_WORDS] for text in (message.words, message.folded)
    )
    changes = SequenceMatcher(None, written, read).get_opcodes()
    pairs = ((" ".join(written[a:b]), " ".join(read[c:d])) for kind, a, b, c, d in changes if kind == "replace")
    return list(dict.fromkeys(pairs))
