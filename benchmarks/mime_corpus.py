"""Scans every file of the `mime` corpus, and compares what is decoded with the results that its projects expect."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.corpora import create_parser, list_files
from filterd.mail.encoding.lines import normalize_lines
from filterd.mail.findings import create_findings
from filterd.mail.headers.fields import HeaderBlock
from filterd.mail.message import parse_message
from filterd.mail.mime.body import decode_part_text
from filterd.mail.mime.parts import PartParser
from filterd.model.file_format import deserialize_model
from filterd.model.scan import scan_message
from filterd.sources.files import read_messages

STARTER_MODEL = Path(__file__).parent.parent / "models/starter.model"

# Where filterd differs on purpose: why, and in which cases.
REASONS = {
    "8-bit bytes of no declared charset are read as Windows-1252, not dropped": (
        "subject:legacy/010 subject:legacy/020 subject:legacy/022 subject:legacy/027 subject:legacy/052 "
        "text:legacy/033 text:legacy/052"
    ),
    "another filter's tag is taken off the subject": "unstructured:21 unstructured:27 unstructured:28",
    "a uuencoded part is decoded": "text:legacy/026",
    "only a whole line is a boundary": "text:malformed/001 text:malformed/004 text:thirdparty/005",
    "a boundary belongs to the innermost multipart that has it, and ends those inside": (
        "text:malformed/009 text:malformed/011 text:malformed/012 text:malformed/016 text:malformed/019"
    ),
    "what stands before a multipart's first boundary is not shown": "text:malformed/020 text:malformed/021",
    "broken base64 is decoded as far as it goes, and not kept as text": "text:rfc/000 text:thirdparty/002",
    "a stray line in an attached message's headers starts its body": "text:thirdparty/015",
}
EXPLAINED = {name: reason for reason, names in REASONS.items() for name in names.split()}

# A kind of comparison, the case's name, what is expected and what filterd gives.
Case = tuple[str, str, object, object]


def collapse_spaces(text: str) -> str:
    return " ".join(text.split())


def read_expected_texts(message: dict[str, Any]) -> Iterator[str]:
    for part in message["parts"]:
        [(kind, body)] = part["body"].items()
        if kind == "Message":
            yield from read_expected_texts(body)
        elif kind in ("Text", "Html"):
            yield collapse_spaces(body)


def decode_texts(raw: bytes) -> Iterator[str]:
    """Of every text part, whether the reader is shown it or not."""
    data, findings = normalize_lines(raw), create_findings()
    finder = PartParser(findings)
    finder.parse_parts(data, HeaderBlock(data, 0, len(data), findings))
    for part in finder.parts:
        if part.content_type.startswith("text/"):
            yield collapse_spaces(decode_part_text(bytes(part.content), part, findings).decode())


def read_stalwart_cases(directory: Path) -> Iterator[Case]:
    for file in sorted(directory.glob("eml/*/*.eml")):
        name = f"{file.parent.name}/{file.stem}"
        expected = json.loads(file.with_suffix(".json").read_bytes())
        raw = file.read_bytes()
        for line_ends in (raw, re.sub(rb"\r?\n", b"\r\n", raw)):
            texts = [list(filter(None, each)) for each in (read_expected_texts(expected), decode_texts(line_ends))]
            yield "text parts, with LF and CRLF", f"text:{name}", *texts
        for header in expected["parts"][0]["headers"]:
            if header["name"] == "subject" and "Text" in header["value"]:
                yield (
                    "subjects",
                    f"subject:{name}",
                    collapse_spaces(header["value"]["Text"]),
                    parse_message(raw).subject,
                )
                break
    for number, case in enumerate(json.loads((directory / "unstructured.json").read_bytes())):
        subject = parse_message(f"Subject:{case['header']}".encode()).subject
        yield "subjects", f"unstructured:{number:02}", collapse_spaces(case["expected"]), subject


def read_mimekit_cases(directory: Path) -> Iterator[Case]:
    for summary in sorted(directory.glob("*-summary.txt")):
        mbox = directory / summary.name.replace("-summary", ".mbox")
        expected = re.split(r"(?m)^From .*\n", summary.read_text(errors="replace"))[1:]
        outlines = [parse_message(raw).outline for _, raw in read_messages([mbox], print)]
        yield "messages in an mbox", mbox.name, len(expected), len(outlines)
        for number, (lines, outline) in enumerate(zip(expected, outlines, strict=False), 1):
            types = re.findall(r"(?m)^ *Content-Type: (\S+)", lines)
            yield "outlines", f"{mbox.name}:{number:02}", [name.lower() for name in types], outline


def main() -> None:
    corpus = create_parser(__doc__).parse_args().corpora / "mime"
    model = deserialize_model(STARTER_MODEL.read_bytes(), STARTER_MODEL.name)
    files = list_files(corpus)
    verdicts = sum(scan_message(raw, model).score >= 0 for _, raw in read_messages(files, print))
    print(f"{verdicts} verdicts from {len(files)} files")

    counts: dict[str, Counter[str]] = {}
    for kind, name, expected, found in (
        *read_stalwart_cases(corpus / "stalwart-mail-parser"),
        *read_mimekit_cases(corpus / "mimekit/mbox"),
    ):
        outcome = "agree" if expected == found else EXPLAINED.get(name, "UNEXPLAINED")
        counts.setdefault(kind, Counter())[outcome] += 1
        if outcome == "UNEXPLAINED":
            print(f"{name}\n  expected {expected!r:.300}\n  found    {found!r:.300}")
    for kind, outcomes in counts.items():
        print(f"{kind}: {outcomes.total()}")
        for outcome, count in outcomes.most_common():
            print(f"  {count:4}  {outcome}")
    if any("UNEXPLAINED" in outcomes for outcomes in counts.values()):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
