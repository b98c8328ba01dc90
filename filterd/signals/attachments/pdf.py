"""The text, links, scripts, embedded files and QR codes of a PDF."""

import contextlib
import ctypes
import io
import re
import zlib
from collections.abc import Iterator
from itertools import islice

import pypdfium2
import pypdfium2.raw as pdfium

from filterd.signals.attachments.results import Finding, Indicator, Item, Member, Text, Url
lazy from filterd.signals.attachments import images, limits

_RENDERED_SIDE_PIXELS = 1400
_PASSWORD_FIELD_FLAG = 1 << 13
_ACTIVE_CONTENT = re.compile(rb"/S\s*+/(?:JavaScript|Launch)\b")
_STREAM = re.compile(rb"stream\r?\n(.*?)(?:endstream|\Z)", re.DOTALL)
_LITERAL_STRING = rb"\(((?:[^()\\]|\\.)*+)\)"
_TEXT_OBJECT = re.compile(rb"\bBT\b(.*?)(?:\bET\b|\Z)", re.DOTALL)
_URI_ACTION = re.compile(rb"/URI\s*+" + _LITERAL_STRING)
_MAX_STREAM_BYTES = 1 << 20


def read_pdf(content: bytes, is_deep: bool) -> Iterator[Item]:
    try:
        document = pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pdfium.FPDF_ERR_PASSWORD:
            yield Finding(Indicator.ARCHIVE_ENCRYPTED, "is password-protected")
        elif is_deep:
            yield from _read_damaged_pdf(content)
        return
    with contextlib.closing(document):
        if pdfium.FPDFDoc_GetJavaScriptActionCount(document) > 0 or _ACTIVE_CONTENT.search(content):
            yield Finding(Indicator.ATTACHMENT_SCRIPT, "contains JavaScript or a launch action")
        for attachment in map(document.get_attachment, range(document.count_attachments())):
            yield from _read_embedded_file(attachment)
        if is_deep:
            for index, page in enumerate(islice(document, limits.PDF_TEXT_PAGES)):
                yield Text(page.get_textpage().get_text_range())
                yield from _read_annotations(document, page)
                if index < limits.PDF_RENDERED_PAGES:
                    bitmap = page.render(scale=_RENDERED_SIDE_PIXELS / max(page.get_size()), grayscale=True)
                    yield from images.read_qr_codes(bitmap.to_pil())
                page.close()


def _read_embedded_file(attachment: pypdfium2.PdfAttachment) -> Iterator[Item]:
    yield Member(attachment.get_name())
    with contextlib.suppress(pypdfium2.PdfiumError):  # a reference to an external file has no data
        yield Member(attachment.get_name(), io.BytesIO(attachment.get_data()).read)


def _read_annotations(document: pypdfium2.PdfDocument, page: pypdfium2.PdfPage) -> Iterator[Item]:
    for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium.FPDFPage_GetAnnot(page, index)
        subtype = pdfium.FPDFAnnot_GetSubtype(annotation)
        if subtype == pdfium.FPDF_ANNOT_LINK:
            action = pdfium.FPDFLink_GetAction(pdfium.FPDFAnnot_GetLink(annotation))
            if size := pdfium.FPDFAction_GetURIPath(document, action, None, 0):
                buffer = ctypes.create_string_buffer(size)
                pdfium.FPDFAction_GetURIPath(document, action, buffer, size)
                yield Url(buffer.value.decode(errors="replace"))
        elif subtype == pdfium.FPDF_ANNOT_FILEATTACHMENT:
            if handle := pdfium.FPDFAnnot_GetFileAttachment(annotation):
                yield from _read_embedded_file(pypdfium2.PdfAttachment(handle, document))
        elif subtype == pdfium.FPDF_ANNOT_WIDGET:
            flags = ctypes.c_float()
            if pdfium.FPDFAnnot_GetNumberValue(annotation, b"Ff", flags) and int(flags.value) & _PASSWORD_FIELD_FLAG:
                yield Finding(Indicator.ATTACHMENT_PASSWORD_FORM, "asks for a password")
        pdfium.FPDFPage_CloseAnnot(annotation)


def _read_damaged_pdf(content: bytes) -> Iterator[Item]:
    """Recover literal strings from a file that PDFium rejects, because a more tolerant viewer may still show them."""
    yield from (Url(url.decode("latin-1")) for url in _URI_ACTION.findall(content))
    for match in _STREAM.finditer(content):
        stream = match[1]
        with contextlib.suppress(zlib.error):
            stream = zlib.decompressobj().decompress(stream, _MAX_STREAM_BYTES)
        for text_object in _TEXT_OBJECT.findall(stream):
            text = b"".join(re.findall(_LITERAL_STRING, text_object))
            yield Text(re.sub(rb"\\(.)", rb"\1", text).decode("cp1252", "replace"))
