"""Builders of small, harmless files in the formats that filterd reads, and of messages that carry them."""

import io
import struct
import zipfile
import zlib
from email.message import EmailMessage
from email.policy import SMTP

import libarchive
import zxingcpp
from PIL import Image

WINDOWS_HEADER = b"MZ\x90\0" + bytes(60) + b"placeholder"
LOGIN_PAGE = b'<html><h3>Sign in</h3><form action="https://collect.example/p"><input type="password"></form></html>'


def build_message_with_files(files, body="The files are attached.\n", subject="Files", sender="tom@example.com"):
    """`files` maps a name to content, or to a media type and content."""
    message = EmailMessage(SMTP)
    message["From"], message["To"], message["Subject"] = sender, "ann@example.org", subject
    message.set_content(body)
    for name, file in files.items():
        media_type, content = file if isinstance(file, tuple) else ("application/octet-stream", file)
        message.add_attachment(content, *media_type.split("/"), filename=name or None)
    return message.as_bytes()


def build_zip(files):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return output.getvalue()


def build_archive(format_name, files, **options):
    """`format_name` and `options` are libarchive's."""
    output = io.BytesIO()
    with libarchive.custom_writer(output.write, format_name, **options) as archive:
        for name, content in files.items():
            archive.add_file_from_memory(name, len(content), content)
    return output.getvalue()


def build_rar(files, is_encrypted=False):
    """A RAR 4 archive without compression. `is_encrypted` only sets each member's flag."""

    def build_block(block_type, flags, fields=b""):
        block = struct.pack("<BHH", block_type, flags, len(fields) + 7) + fields
        return struct.pack("<H", zlib.crc32(block) & 0xFFFF) + block

    archive = b"Rar!\x1a\x07\0" + build_block(0x73, 0, bytes(6))
    for name, content in files.items():
        size = len(content)
        fields = struct.pack("<IIBIIBBHI", size, size, 2, zlib.crc32(content), 0x5A210000, 20, 0x30, len(name), 0x20)
        archive += build_block(0x74, 0x8000 | 4 * is_encrypted, fields + name.encode()) + content
    return archive + build_block(0x7B, 0)


def build_ole_file(streams):
    """A compound file ([MS-CFB]) with up to three root streams. Each is padded to 4 kB, to need no mini stream."""
    end_of_chain, free = 0xFFFFFFFE, 0xFFFFFFFF

    def build_entry(name, entry_type, sibling, child, first_sector, size):
        encoded = name.encode("utf-16-le") + b"\0\0"
        fields = (encoded, len(encoded), entry_type, 1, free, sibling, child, first_sector, size)
        return struct.pack("<64sHBBIII36xIQ", *fields)

    table, directory, data = [0xFFFFFFFD, end_of_chain], build_entry("Root Entry", 5, free, 1, end_of_chain, 0), b""
    for index, (name, content) in enumerate(streams.items(), 1):
        directory += build_entry(name, 2, index + 1 if index < len(streams) else free, free, len(table), 4096)
        table += [*range(len(table) + 1, len(table) + 8), end_of_chain]
        data += content.ljust(4096, b"\0")
    fields = (0x3E, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, end_of_chain, 0, end_of_chain, 0, 0)
    header = struct.pack("<8s16x5H6x10I", bytes.fromhex("d0cf11e0a1b11ae1"), *fields)
    table_sector = struct.pack(f"<{len(table)}I", *table).ljust(512, b"\xff")
    return header.ljust(512, b"\xff") + table_sector + directory.ljust(512, b"\0") + data


def build_qr_image(text, scale=4):
    pixels = zxingcpp.create_barcode(text, zxingcpp.BarcodeFormat.QRCode).to_image(scale=scale)
    return Image.frombytes("L", pixels.shape[::-1], bytes(memoryview(pixels)))


def encode_image(image, format_name="PNG"):
    output = io.BytesIO()
    image.save(output, format_name)
    return output.getvalue()


def build_pdf(text="", catalog_entries="", annotation="", embedded_file=b""):
    """One page. `embedded_file` becomes the stream that `catalog_entries` and `annotation` can refer to as `6 0 R`."""

    def build_stream(content):
        compressed = zlib.compress(content)
        return b"<</Filter/FlateDecode/Length %d>>stream\n%b\nendstream" % (len(compressed), compressed)

    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog_entries}>>".encode(),
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>"
        b"/Annots[%b]>>" % annotation.encode(),
        build_stream(f"BT /F 10 Tf 20 700 Td ({text}) Tj ET".encode()),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        build_stream(embedded_file),
    ]
    body = b"".join(b"%d 0 obj\n%b\nendobj\n" % item for item in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer\n<</Root 1 0 R>>\n%%EOF\n"
