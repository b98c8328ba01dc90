"""A file's type according to its name, its declared media type and its content, and the indicators that follow."""

import re
import unicodedata
from collections.abc import Iterator
from enum import StrEnum

from filterd.signals.attachments.results import Indicator

SIGNATURE_BYTES = 1024
_ISO_9660_OFFSET = 32769
DISK_IMAGE_SIGNATURE_BYTES = _ISO_9660_OFFSET + 5


class FileType(StrEnum):
    UNKNOWN = "an unknown file"
    EXECUTABLE = "an executable"
    SCRIPT = "a script"
    DISK_IMAGE = "a disk image"
    ZIP = "a ZIP archive"
    RAR = "a RAR archive"
    ARCHIVE = "an archive"
    COMPRESSED = "a compressed file"
    OLE = "an OLE compound file"
    TNEF = "a TNEF container"
    PDF = "a PDF"
    IMAGE = "an image"
    HTML = "an HTML page"
    SVG = "an SVG image"
    CALENDAR = "a calendar invitation"
    MESSAGE = "a message"


def _split_words(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Opening one of these runs code, or mounts a disk whose files lack the operating system's download mark.
_RISKY_EXTENSIONS = _split_words(
    "ade adp apk appinstaller application appref-ms appx appxbundle bat chm cmd command cpl diagcab dll dmg exe "
    "gadget hta img iqy iso jar jnlp js jse library-ms lnk mde msc msi msix msixbundle msp one pif ps1 reg scf scr "
    "sct searchconnector-ms settingcontent-ms sh shb shs vb vbe vbs vhd vhdx wsc wsf wsh xll "
    "docm dotm potm ppam ppsm pptm xlam xlsm xltm"
)
_EXTENSIONS = {
    FileType.ZIP: "zip zipx",
    FileType.RAR: "rar",
    FileType.PDF: "pdf",
    FileType.IMAGE: "bmp gif jpeg jpg png tif tiff webp",
    FileType.HTML: "htm html shtm shtml xht xhtml",
    FileType.SVG: "svg",
    FileType.CALENDAR: "ical ics vcs",
    FileType.MESSAGE: "eml mht mhtml",
}
_TYPE_BY_EXTENSION = {extension: kind for kind, words in _EXTENSIONS.items() for extension in words.split()}
_TYPE_BY_MEDIA_TYPE = {
    "application/ics": FileType.CALENDAR,
    "application/pdf": FileType.PDF,
    "application/xhtml+xml": FileType.HTML,
    "image/svg+xml": FileType.SVG,
    "text/calendar": FileType.CALENDAR,
    "text/html": FileType.HTML,
}
_MEDIA_EXTENSIONS = _split_words("pdf bmp gif jpeg jpg png tif tiff m4a mp3 mp4 wav")
_OFFICE_EXTENSIONS = _split_words("doc docx ppt pptx rtf xls xlsx")
_CONTAINER_TYPES = {FileType.ZIP, FileType.RAR, FileType.ARCHIVE, FileType.OLE}
_WEB_TYPES = {FileType.HTML, FileType.SVG}
_DECOY_EXTENSION = re.compile(rf"\.(?:{'|'.join(_MEDIA_EXTENSIONS | _OFFICE_EXTENSIONS)})[\s_]*+\.\w++$")

_MARKUP_PROLOG = rb"(?:\xef\xbb\xbf)?(?>\s++|<\?xml[^>]*+>|<!--.*?-->)*+"
_SIGNATURES = {
    # Windows (with the NUL bytes that tell it from text), ELF, Mach-O, Windows shortcut, compiled help, OneNote
    FileType.EXECUTABLE: rb"MZ[^\0]{0,62}\0|\x7fELF|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe|L\0\0\0\x01\x14\x02\0"
    rb"|ITSF\x03\0|\xe4\x52\x5c\x7b\x8c\xd8\xa7\x4d"
    # An Internet shortcut that opens something other than a web page
    rb"|(?i:(?:\[[^\]]*+\][^\[]*+)*?\[InternetShortcut\].*?\nURL=(?!https?:))",
    FileType.SCRIPT: rb"#! ?/|(?i:\s*+@echo off)",
    FileType.DISK_IMAGE: rb"vhdxfile|conectix",
    FileType.ZIP: rb"PK\x03\x04",
    FileType.RAR: rb"Rar!\x1a\x07",
    FileType.ARCHIVE: rb"7z\xbc\xaf\x27\x1c|MSCF\0\0\0\0|..-lh[0-7]-|.{257}ustar",
    FileType.COMPRESSED: rb"\x1f\x8b\x08|BZh[1-9]1AY|\xfd7zXZ\0|\x28\xb5\x2f\xfd",
    FileType.OLE: rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    FileType.TNEF: rb"\x78\x9f\x3e\x22",
    FileType.IMAGE: rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM....\0\0\0\0|RIFF....WEBP|II\*\0|MM\0\*",
    FileType.SVG: _MARKUP_PROLOG + rb"(?i:<(?:!doctype )?svg\b)",
    FileType.HTML: _MARKUP_PROLOG + rb"(?i:<(?:!doctype html|html|head|body|script|form|iframe|meta)[\s>])",
    FileType.CALENDAR: rb"(?:\xef\xbb\xbf)?\s*+(?i:BEGIN:VCALENDAR)",
    FileType.PDF: rb".{0,1019}?%PDF-",
}
_SIGNATURE = re.compile(b"|".join(b"(%b)" % pattern for pattern in _SIGNATURES.values()), re.DOTALL)
_SIGNATURE_TYPES = tuple(_SIGNATURES)


def detect_content_type(prefix: bytes) -> FileType:
    """`prefix` is the start of a file. An ISO 9660 image is recognized only from DISK_IMAGE_SIGNATURE_BYTES on."""
    if match := _SIGNATURE.match(prefix, 0, SIGNATURE_BYTES):
        return _SIGNATURE_TYPES[(match.lastindex or 0) - 1]
    return FileType.DISK_IMAGE if prefix.startswith((b"CD001", b"BEA01"), _ISO_9660_OFFSET) else FileType.UNKNOWN


def normalize_file_name(name: str) -> str:
    """The name as Windows interprets it: without case, invisible characters, a stream suffix or trailing dots."""
    if not name.isprintable():
        name = "".join(char for char in name.partition("\0")[0] if unicodedata.category(char) not in ("Cc", "Cf"))
    return name.lower().removesuffix("::$data").rstrip(". \xa0")


def get_extension(name: str) -> str:
    _, dot, extension = normalize_file_name(name).rpartition(".")
    return extension if dot else ""


def get_declared_type(name: str, media_type: str = "") -> FileType:
    """The type that selects the program which opens the file, whatever its content."""
    return _TYPE_BY_EXTENSION.get(get_extension(name)) or _TYPE_BY_MEDIA_TYPE.get(media_type, FileType.UNKNOWN)


def check_file(name: str, content_type: FileType) -> Iterator[tuple[Indicator, str]]:
    """Yield the indicators that follow from a file's name and content type, each with a predicate that explains it."""
    extension = get_extension(name)
    claims_document = extension in _MEDIA_EXTENSIONS or extension in _OFFICE_EXTENSIONS
    has_decoy_extension = bool(_DECOY_EXTENSION.search(normalize_file_name(name)[-100:]))
    is_risky_content = content_type in (FileType.EXECUTABLE, FileType.DISK_IMAGE) or (
        content_type is FileType.SCRIPT and claims_document
    )
    # A name that ends in ".com" is usually a domain.
    if extension in _RISKY_EXTENSIONS or (extension == "com" and has_decoy_extension):
        yield Indicator.RISKY_ATTACHMENT, f"is a .{extension} file"
    elif is_risky_content:
        yield Indicator.RISKY_ATTACHMENT, f"is {content_type}"

    # Applications export HTML under Office extensions, and Office files are containers.
    if (claims_document and is_risky_content) or (
        extension in _MEDIA_EXTENSIONS and content_type in _CONTAINER_TYPES | _WEB_TYPES
    ):
        yield Indicator.ATTACHMENT_TYPE_MISMATCH, f"is {content_type}, not a .{extension} file"
    elif has_decoy_extension and (extension in _RISKY_EXTENSIONS or get_declared_type(name) in _WEB_TYPES):
        yield Indicator.ATTACHMENT_TYPE_MISMATCH, "has a second, misleading extension"
    elif "\u202e" in name:
        yield Indicator.ATTACHMENT_TYPE_MISMATCH, "has a name that is displayed partly reversed"


def select_reader_types(content_type: FileType, declared_type: FileType) -> list[FileType]:
    """The formats to read a file as. One file can be valid in two, such as an image with an archive appended."""
    skipped_types = {FileType.UNKNOWN, FileType.EXECUTABLE, FileType.SCRIPT}
    reader_types = [] if content_type in skipped_types else [content_type]
    is_same_reader = declared_type is content_type or {declared_type, content_type} == _WEB_TYPES
    if not is_same_reader and declared_type not in (FileType.UNKNOWN, FileType.IMAGE):
        reader_types.append(declared_type)
    return reader_types
