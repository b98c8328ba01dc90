import base64
import gzip
import struct
from compression import bz2, lzma, zstd

import pytest
from PIL import Image, ImageOps

from filterd.mail.message import parse_message
from filterd.signals.attachments.reader import read_attachments
from testkit.attachment_files import (
    LOGIN_PAGE,
    WINDOWS_HEADER,
    build_archive,
    build_message_with_files,
    build_ole_file,
    build_pdf,
    build_qr_image,
    build_rar,
    build_zip,
    encode_image,
)

URL = "https://login.example/a"
SCRIPT = {"order.js": b"// placeholder"}
RISKY, MISMATCH, WEB_PAGE = "RISKY_ATTACHMENT", "ATTACHMENT_TYPE_MISMATCH", "WEB_PAGE_ATTACHED"
QR_PNG = encode_image(build_qr_image(URL))


def read_file(name, content):
    return read_attachments(parse_message(build_message_with_files({name: content})))


def get_urls(message):
    return [link.url for link in message.attachment_links]


def build_tnef(name, content):
    attributes = ((0x8010, name.encode() + b"\0"), (0x800F, content))
    return b"\x78\x9f\x3e\x22\0\0" + b"".join(
        struct.pack("<BHHI", 2, key, 0, len(v)) + v + b"\0\0" for key, v in attributes
    )


def build_photo_with_code():
    photo = Image.linear_gradient("L").resize((3600, 2400)).convert("RGB")
    photo.paste(build_qr_image(URL, scale=12).rotate(20, expand=True, fillcolor=255), (900, 700))
    return encode_image(photo, "JPEG")


def build_transparent_code(color):
    image = Image.new("RGBA", build_qr_image(URL).size, color)
    image.putalpha(ImageOps.invert(build_qr_image(URL)))
    return encode_image(image)


def name_case(value):
    return value if isinstance(value, str) else ""


@pytest.mark.parametrize(
    "name", ["a.js", "a.JAR", "a.vbs", "a.lnk", "a.ps1", "a.iso", "a.docm", "a.exe. ", "a.ex\u200be", "a.exe::$DATA"]
)
def test_a_risky_name_is_found(name):
    assert list(read_file(name, b"placeholder").attachment_evidence) == [RISKY]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("report for example.com", b"text"),
        ("main.py", b"#!/usr/bin/python3\n"),
        ("data.json", b"{}"),
        ("names.csv", b"MZ,Mozambique\n"),
        ("export.xls", b"name\tvalue\n"),
        ("photo.jpg", encode_image(Image.new("L", (200, 200)))),
        ("truncated.png", QR_PNG[:100]),
        ("payment.png", encode_image(build_qr_image("BCD\n002\n1\nSCT\n"))),
        ("invoice.pdf", build_pdf("Invoice")),
        ("invoice.pdf.zip", build_zip({"invoice.pdf": build_pdf("Invoice")})),
        ("example.com!example.org!1!2.xml.gz", gzip.compress(b"<feedback/>") + b"\r\n"),
        ("link.url", b"[InternetShortcut]\r\nURL=https://example.org/\r\n"),
        ("letter.docx", build_zip({"[Content_Types].xml": "", "word/printerSettings/printerSettings1.bin": "\0"})),
        ("letter.doc", build_ole_file({"WordDocument": b""})),
        ("empty.zip", b""),
        ("logo.svg", b'<svg xmlns="http://www.w3.org/2000/svg"><path d="M0 0"/></svg>'),
        ("ATT00001.htm", b"<html><body>Sent from my phone</body></html>"),
    ],
    ids=name_case,
)
def test_ordinary_files_raise_nothing(name, content):
    assert read_file(name, content).attachment_evidence == {}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("invoice.pdf", WINDOWS_HEADER, {RISKY, MISMATCH}),
        ("invoice.jpg", b"#!/bin/sh\n", {RISKY, MISMATCH}),
        ("invoice.url", b"[DEFAULT]\r\n[InternetShortcut]\r\nURL=file://files.example/a.exe\r\n", {RISKY}),
        ("invoice", b"\x7fELF\x02", {RISKY}),
        ("invoice.pdf.exe", b"", {RISKY, MISMATCH}),
        ("invoice\u202efdp.scr", b"", {RISKY, MISMATCH}),
        ("invoice.dat", build_archive("iso9660", {"a.txt": b"a"}), {RISKY}),
        ("invoice.pdf", build_zip(SCRIPT), {RISKY, MISMATCH}),
        ("invoice.pdf", b"<html>Hello</html>", {MISMATCH, WEB_PAGE}),
    ],
    ids=name_case,
)
def test_the_content_reveals_the_real_type(name, content, expected):
    assert set(read_file(name, content).attachment_evidence) == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.zip", build_zip(SCRIPT)),
        ("a.7z", build_archive("7zip", SCRIPT)),
        ("a.rar", build_rar(SCRIPT)),
        ("a.tar", build_archive("ustar", SCRIPT)),
        ("a.tgz", gzip.compress(build_archive("ustar", SCRIPT))),
        *[
            ("order.js." + suffix, codec.compress(b"//"))
            for suffix, codec in (("bz2", bz2), ("xz", lzma), ("zst", zstd))
        ],
        ("nested.zip", build_zip({"b.dat": build_rar({"c.7z": build_archive("7zip", {"d.zip": build_zip(SCRIPT)})})})),
        ("no-directory.zip", build_zip(SCRIPT)[:-30]),
        ("after-an-image.zip", QR_PNG + build_zip(SCRIPT)),
        ("concatenated.zip", build_zip(SCRIPT) + build_zip({"a.txt": "a"})),
        ("forwarded.eml", build_message_with_files(SCRIPT)),
        ("winmail.dat", build_tnef("order.js", b"//")),
        (
            "a.msg",
            build_ole_file({"__substg1.0_3707001F": "order.js".encode("utf-16-le"), "__substg1.0_37010102": b""}),
        ),
        ("a.doc", build_ole_file({"\x01Ole10Native": b"\0\0\0\0\2\0x\0C:\\order.js\0\0\0\3\0\2\0\0\0t\0\2\0\0\0//"})),
        ("a.pdf", build_pdf(catalog_entries="/Names<</EmbeddedFiles<</Names[(a)<</F(order.js)/EF<</F 6 0 R>>>>]>>>>")),
        ("b.pdf", build_pdf(annotation="<</Subtype/FileAttachment/FS<</F(order.js)/EF<</F 6 0 R>>>>>>")),
        ("a.ics", b"BEGIN:VCALENDAR\r\nATTACH;ENCODING=BASE64;X-FILENAME=order.js:Ly8=\r\n"),
    ],
    ids=name_case,
)
def test_a_script_is_found_in_each_container(name, content):
    message = read_file(name, content)
    assert "ATTACHMENT_UNREADABLE" not in message.findings or name == "no-directory.zip"
    evidence = message.attachment_evidence[RISKY]
    assert evidence.startswith("order.js")
    assert evidence.endswith(f" in {name} is a .js file")


def test_a_renamed_executable_is_found_in_an_archive():
    message = read_file("a.zip", build_zip({"b.7z": build_archive("7zip", {"c.txt": WINDOWS_HEADER})}))
    assert message.attachment_evidence == {RISKY: "c.txt in b.7z in a.zip is an executable"}
    assert message.findings[RISKY] == 1


@pytest.mark.parametrize(
    "content",
    [build_archive("zip", SCRIPT, passphrase="1234", options="encryption=zipcrypt"), build_rar(SCRIPT, True)],
    ids=["zip", "rar"],
)
def test_the_names_in_an_encrypted_archive_are_read(content):
    assert set(read_file("a", content).attachment_evidence) == {RISKY, "ARCHIVE_ENCRYPTED"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.doc", build_ole_file({"_VBA_PROJECT": b""})),
        ("b.doc", build_zip({"word/vbaProject.bin": b""})),
        ("a.docx", build_zip({"word/renamed.png": build_ole_file({"_VBA_PROJECT": b""})})),
        ("a.xlsb", build_zip({"xl/macrosheets/sheet1.bin": b""})),
        ("a.odt", build_zip({"Basic/Standard/Module1.xml": b""})),
    ],
    ids=name_case,
)
def test_a_macro_is_found(name, content):
    assert set(read_file(name, content).attachment_evidence) >= {RISKY, "ATTACHMENT_MACRO"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", f'<p>Claim <b>your</b> refund</p><a href="{URL}">here</a>'.encode()),
        ("utf-16.html", f'<p>Claim your refund</p><a href="{URL}">here</a>'.encode("utf-16")),
        ("a.svg", f'<svg><a xlink:href="{URL}"><text>Claim your refund</text></a></svg>'.encode()),
        ("a.svgz", gzip.compress(f'<svg><a href="{URL}"><text>Claim your refund</text></a></svg>'.encode())),
        ("a.ics", f"BEGIN:VCALENDAR\nbroken line\nSUMMARY:Claim yo\n ur refund\nDESCRIPTION:See\\n{URL}\n".encode()),
        ("a.pdf", build_pdf("Claim your refund", annotation=f"<</Subtype/Link/A<</S/URI/URI({URL})>>>>")),
        ("bare-url.pdf", build_pdf(f"Claim your refund at {URL}")),
        ("damaged.pdf", build_pdf(f"Claim your refund at {URL}").replace(b"/Root", b"/None").replace(b"/Catalog", b"")),
        ("a.eml", build_message_with_files({}, f"Claim your refund at {URL}")),
        (
            "a.docx",
            build_zip(
                {
                    "word/document.xml": "<w:p><w:t>Claim yo</w:t><w:t>ur refund</w:t></w:p>",
                    "word/_rels/document.xml.rels": f'<Relationship Target="{URL}"/>',
                }
            ),
        ),
    ],
    ids=name_case,
)
def test_text_and_links_are_read(name, content):
    message = read_file(name, content)
    assert "Claim your refund" in message.attachment_text
    assert "ATTACHMENT_UNREADABLE" not in message.findings
    assert get_urls(message) == [URL]


@pytest.mark.parametrize("name", ["page.html", "ATT00001.htm", ""])
def test_no_name_excuses_a_password_form(name):
    message = read_file(name, ("text/html", LOGIN_PAGE))
    assert set(message.attachment_evidence) == {WEB_PAGE, "ATTACHMENT_PASSWORD_FORM"}
    assert get_urls(message) == ["https://collect.example/p"]


@pytest.mark.parametrize(
    "markup",
    [
        f'<meta http-equiv="refresh" content="0;url={URL}">',
        f'<svg><script><![CDATA[location.href = "{URL}"]]></script></svg>',
        f"<svg onload=\"location = atob('{base64.b64encode(URL.encode()).decode()}')\"/>",
        f"<script>document.write(unescape('%3Chtml%3E%3Ca href=%22{URL.replace(':', '%3A')}%22%3Ea'))</script>",
    ],
)
def test_a_redirect_and_its_target_are_found(markup):
    message = read_file("a.html", markup.encode())
    assert set(message.attachment_evidence) == {WEB_PAGE, "ATTACHMENT_SCRIPT"}
    assert get_urls(message) == [URL]


def test_a_file_that_a_script_would_save_is_read():
    page = b'<script>save("%b")</script>' % base64.b64encode(build_zip(SCRIPT))
    assert read_file("a.html", page).attachment_evidence[RISKY] == "order.js in an unnamed file in a.html is a .js file"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"catalog_entries": "/OpenAction<</S/JavaScript/JS(1)>>"}, "ATTACHMENT_SCRIPT"),
        ({"annotation": "<</Subtype/Widget/FT/Tx/Ff 8192>>"}, "ATTACHMENT_PASSWORD_FORM"),
    ],
)
def test_active_content_in_a_pdf_is_found(options, expected):
    assert list(read_file("a.pdf", build_pdf(**options)).attachment_evidence) == [expected]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *[
            (f"a.{suffix}", encode_image(build_qr_image(URL), suffix))
            for suffix in ("png", "gif", "bmp", "webp", "pdf")
        ],
        ("photo.jpg", build_photo_with_code()),
        ("tiny.png", encode_image(build_qr_image(URL, scale=1))),
        ("inverted.png", encode_image(ImageOps.invert(build_qr_image(URL)))),
        ("dark-on-transparent.png", build_transparent_code("black")),
        ("light-on-transparent.png", build_transparent_code("white")),
        ("a.docx", build_zip({"word/media/image1.png": QR_PNG})),
        ("a.svg", b'<svg><image href="data:image/png;base64,%b"/></svg>' % base64.b64encode(QR_PNG)),
    ],
    ids=name_case,
)
def test_a_qr_code_is_read(name, content):
    message = read_file(name, content)
    assert message.attachment_evidence["QR_CODE_LINK"].endswith(f"{name} has a QR code that leads to {URL}")
    assert get_urls(message) == [URL]


def test_evidence_has_no_control_characters():
    evidence = read_file("a.zip", build_zip({"\x1b[2J\r\n.js": ""})).attachment_evidence[RISKY]
    assert evidence.isprintable()


def test_blank_lines_in_base64_do_not_hide_the_content():
    raw = build_message_with_files({"a.dat": WINDOWS_HEADER}).replace(b"\r\n\r\nTVqQ", b"\r\n" * 100_000 + b"TVqQ")
    assert read_attachments(parse_message(raw)).attachment_evidence == {RISKY: "a.dat is an executable"}


def test_an_invitation_without_a_name_or_disposition_is_read():
    raw = (
        b"Content-Type: multipart/alternative; boundary=b\n\n--b\n\nYou are invited\n"
        b"--b\nContent-Type: text/calendar\n\nBEGIN:VCALENDAR\nSUMMARY:Sale\n--b--\n"
    )
    assert read_attachments(parse_message(raw)).attachment_text == "Sale"
