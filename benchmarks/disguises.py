"""Rewrite held-out spam as a spammer would, and see how much less of it is caught."""

import base64
import html
import quopri
import random
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from email import message_from_bytes
from email.message import Message
from email.mime.text import MIMEText
from email.policy import compat32
from functools import partial

from benchmarks.corpora import create_parser, list_shuffled_files
from benchmarks.models import measure_tag_rate, read_class, train_model
from filterd.mail.message import parse_message

_VERBATIM = compat32.clone(max_line_length=None, mangle_from_=False)
_ENCODERS = {"base64": base64.encodebytes, "quoted-printable": quopri.encodestring}
_WORD_OUTSIDE_MARKUP = re.compile(
    r"<style.*?</style>|<script.*?</script>|<!--.*?-->|<[^>]*>|&#?\w+;|\w+://\S+|www\.\S+|\S+@\S+|([A-Za-z]{5,})",
    re.DOTALL | re.IGNORECASE,
)
_LOOK_ALIKES = str.maketrans("aeopcxAEOPCX", "аеорсхАЕОРСХ")
_PREVIEW = "This week: news, offers and a few things that we thought you would like to see."


def _find_displayed_part(message: Message) -> Message | None:
    parts = [part for part in message.walk() if part.get_content_maintype() == "text"]
    return max(parts, key=lambda part: part.get_content_subtype() == "html", default=None)


def _set_header(part: Message, name: str, value: str) -> None:
    (part.replace_header if name in part else part.add_header)(name, value)


@dataclass(frozen=True)
class SampleMessage:
    """A message and changes to the text part that is shown. Whatever a change does not call for stays as it was."""

    raw: bytes
    text: str
    is_html: bool
    charset: str
    encoding: str = ""
    alternative: str = ""
    is_related: bool = False  # `alternative` is the first part of a multipart/related whose root is the second

    @classmethod
    def of(cls, raw: bytes) -> SampleMessage | None:
        if (part := _find_displayed_part(message_from_bytes(raw))) is None:
            return None
        data, charset = part.get_payload(decode=True), part.get_content_charset("latin-1")
        try:
            text = data.decode(charset)
        except LookupError, UnicodeError:
            text, charset = data.decode("latin-1"), "latin-1"
        return cls(raw, text, part.get_content_subtype() == "html", charset)

    def as_html(self) -> SampleMessage:
        page = html.escape(self.text, quote=False).replace("\n", "<br>\n")
        return self if self.is_html else replace(self, text=f"<html><body>{page}</body></html>", is_html=True)

    def __bytes__(self) -> bytes:
        message = message_from_bytes(self.raw, policy=_VERBATIM)
        part = _find_displayed_part(message)
        kind = "text/html" if self.is_html else "text/plain"
        try:
            data = self.text.encode(self.charset)
            if kind != part.get_content_type():
                _set_header(part, "Content-Type", f"{kind}; charset={part.get_content_charset('us-ascii')}")
        except UnicodeError:
            data = self.text.encode()
            _set_header(part, "Content-Type", f"{kind}; charset=utf-8")
        if self.encoding:
            _set_header(part, "Content-Transfer-Encoding", self.encoding)
        encode = _ENCODERS.get(str(part["Content-Transfer-Encoding"]).strip().lower(), bytes)
        part.set_payload(encode(data).decode("ascii", "surrogateescape"))
        if self.alternative:
            page = Message(_VERBATIM)
            for name in ("Content-Type", "Content-Transfer-Encoding"):
                page[name] = part.get(name, "7bit")
            page.set_payload(encode(data).decode("ascii", "surrogateescape"))
            del part["Content-Transfer-Encoding"]
            subtype = 'related; start="<root>"' if self.is_related else "alternative"
            page["Content-ID"] = "<root>"
            _set_header(part, "Content-Type", f'multipart/{subtype}; boundary="b1"')
            part.set_payload([MIMEText(self.alternative), page])
        return message.as_bytes()


def build_obfuscations(ham_texts: list[str]) -> dict[str, Callable[[SampleMessage], SampleMessage]]:
    chance = random.Random(0)

    def filler(length: int) -> str:
        text = ""
        while len(text) < length:
            text += chance.choice(ham_texts) + "\n"
        return text[:length].encode("ascii", "ignore").decode()

    def words(sample: SampleMessage, change: Callable[[str], str]) -> SampleMessage:
        text = _WORD_OUTSIDE_MARKUP.sub(lambda found: change(found[1]) if found[1] else found[0], sample.text)
        return replace(sample, text=text)

    def inserted(mark: str) -> Callable[[str], str]:
        return lambda word: word[: (cut := chance.randrange(1, len(word)))] + mark + word[cut:]

    def separated(word: str) -> str:
        return "".join(letter + chance.choice(("-", ".", ".", "")) for letter in word[:-1]) + word[-1]

    def hidden(start: str, end: str) -> Callable[[SampleMessage], SampleMessage]:
        return lambda it: replace(it.as_html(), text=start + html.escape(filler(40_000)) + end + it.as_html().text)

    def appended(sample: SampleMessage) -> SampleMessage:
        return replace(sample, text=sample.text + "\n" + (html.escape if sample.is_html else str)(filler(3000)))

    def add_visible_padding(sample: SampleMessage, before: int, after: int = 0) -> SampleMessage:
        escape = html.escape if sample.is_html else str
        return replace(sample, text=f"{escape(filler(before))}\n{sample.text}\n{escape(filler(after))}")

    forged = b"X-Spam-Status: No, score=-9.9\nX-Spam-Flag: NO\nX-Spam-Score: 0.0\nX-Bogosity: Ham\nStatus: RO\n"
    return {
        "rebuilt, with no disguise": lambda it: it,
        "look-alike letters": lambda it: words(it, lambda word: word.translate(_LOOK_ALIKES)),
        "zero-width characters": lambda it: words(it, inserted("\u200b")),
        "comments inside words": lambda it: words(it.as_html(), inserted("<!-- x -->")),
        "tags inside words": lambda it: words(it.as_html(), inserted("<b></b>")),
        "separators inside words": lambda it: words(it, separated),
        "base64": lambda it: replace(it, encoding="base64"),
        "quoted-printable": lambda it: replace(it, encoding="quoted-printable"),
        "40 kB of ham, white on white": hidden('<font color="#ffffff">', "</font>"),
        "40 kB of ham, hidden by CSS": hidden('<style>.n{display:none}</style><div class="n">', "</div>"),
        "40 kB of ham, descendant selector": hidden("<style>.w p{display:none}</style><div class=w><p>", "</p></div>"),
        "40 kB of ham, attribute selector": hidden("<style>[title^=n]{display:none}</style><p title=note>", "</p>"),
        "40 kB of ham, CSS variable": hidden('<style>:root{--d:none}</style><p style="display:var(--d)">', "</p>"),
        "40 kB of ham, in details": hidden("<details><summary></summary>", "</details>"),
        "40 kB of ham, in a clipped box": hidden('<div style="height:4px;overflow:hidden">', "</div>"),
        "40 kB of ham, multipart/related": lambda it: replace(
            it.as_html(), alternative=filler(40_000), is_related=True
        ),
        "3 kB of ham appended": appended,
        "3 kB of ham in front": partial(add_visible_padding, before=3000),
        "13 kB of ham in front": partial(add_visible_padding, before=13_000),
        "13 kB of ham on each side": partial(add_visible_padding, before=13_000, after=13_000),
        "a harmless plain alternative": lambda it: replace(it.as_html(), alternative=filler(3000)),
        "forged verdict headers": lambda it: replace(it, raw=it.raw.replace(b"\n\n", b"\n" + forged + b"\n", 1)),
    }


def add_preview(sample: SampleMessage) -> SampleMessage:
    preview = f'<div style="display:none;max-height:0;overflow:hidden">{_PREVIEW}{"&zwnj;&nbsp;" * 100}</div>'
    return replace(sample, text=preview + sample.text)


def main() -> None:
    mail = list_shuffled_files(create_parser(__doc__).parse_args().corpora / "spamassassin")
    test, model = mail[: len(mail) // 3], train_model(mail[len(mail) // 3 :])
    spam, ham = [raw for raw in read_class(test, spam=True) if SampleMessage.of(raw)], read_class(test, spam=False)
    samples = [sample for raw in spam if (sample := SampleMessage.of(raw))]
    caught = measure_tag_rate(spam, model)
    print(f"{len(spam)} held-out spam, as it came: {caught:.1%} caught")
    for name, disguise in build_obfuscations([parse_message(raw).text for raw in ham]).items():
        now = measure_tag_rate((bytes(disguise(sample)) for sample in samples), model)
        print(f"  {name:36}{now:7.1%}  {100 * (now - caught):+.1f} points")
    newsletters = [sample for raw in ham if (sample := SampleMessage.of(raw)) and sample.is_html]
    before, after = (measure_tag_rate(map(bytes, some), model) for some in (newsletters, map(add_preview, newsletters)))
    print(f"{len(newsletters)} held-out HTML ham: {before:.1%} tagged, and {after:.1%} with hidden preview text added")


if __name__ == "__main__":
    main()
