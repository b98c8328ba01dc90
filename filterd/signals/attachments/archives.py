"""The members of archives. Each reader lists all names first, so that a member that exceeds a limit hides none."""

import io
import re
import zipfile
from collections.abc import Iterator
from compression import gzip
from contextlib import suppress
from functools import partial

lazy import libarchive
lazy import rarfile

from filterd.signals.attachments import office
from filterd.signals.attachments.results import Finding, Indicator, Item, Member
from filterd.sources.decompression import ChunkStream, detect_codec

_ZIP_ENCRYPTED_FLAG = 1
_ZIP_END_RECORD_BYTES = 22
_ENCRYPTED = Finding(Indicator.ARCHIVE_ENCRYPTED, "is password-protected")
_ENCRYPTION_ERROR = re.compile(r"encrypt|passphrase", re.IGNORECASE)


def read_zip(content: bytes, is_deep: bool) -> Iterator[Item]:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
    except zipfile.BadZipFile, NotImplementedError, ValueError:
        yield from read_archive(content)  # libarchive needs no central directory
        return
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    yield from (Member(entry.filename) for entry in entries)
    yield from office.check_package_names([entry.filename for entry in entries])
    if any(entry.flag_bits & _ZIP_ENCRYPTED_FLAG for entry in entries):
        yield _ENCRYPTED
    # Archivers differ on which of several concatenated archives they show.
    start_offset = min(
        (entry.header_offset for entry in archive.infolist()), default=len(content) - _ZIP_END_RECORD_BYTES
    )
    if (end_offset := content.rfind(b"PK\x05\x06", 0, start_offset)) > 0:
        yield Member("", io.BytesIO(content[: end_offset + _ZIP_END_RECORD_BYTES]).read)
    for entry in entries:
        if entry.flag_bits & _ZIP_ENCRYPTED_FLAG:
            continue
        try:
            stream = archive.open(entry)
        except zipfile.BadZipFile, NotImplementedError:
            yield Finding(Indicator.ATTACHMENT_UNREADABLE, "has a member that cannot be decompressed")
            continue
        with stream:
            yield Member(entry.filename, stream.read)
            if is_deep:
                yield from office.read_package_part(entry.filename, stream)


def read_rar(content: bytes) -> Iterator[Item]:
    # libarchive cannot list the names in an encrypted RAR archive, and rarfile cannot decompress by itself.
    with rarfile.RarFile(io.BytesIO(content)) as archive:
        yield from (Member(entry.filename) for entry in archive.infolist() if not entry.is_dir())
        if archive.needs_password():
            yield _ENCRYPTED
            return
    yield from read_archive(content)


def read_archive(content: bytes) -> Iterator[Item]:
    """Read 7z, tar, CAB, LHA, ISO 9660, RAR or ZIP with libarchive."""
    try:
        # Some of libarchive's compression filters start other programs.
        open_archive = partial(libarchive.memory_reader, content, filter_name="none")
    except (AttributeError, OSError) as error:  # how libarchive-c fails without the shared library
        raise ImportError("the system library libarchive is not installed") from error
    errors: list[Exception] = []

    def read_blocks(entry: libarchive.ArchiveEntry) -> Iterator[bytes]:
        # The consumer of a Member runs this, so an exception would bypass the handler below.
        try:
            yield from entry.get_blocks(1 << 16)
        except libarchive.ArchiveError as error:
            errors.append(error)

    try:
        with open_archive() as archive:
            yield from (Member(_decode_name(entry.pathname)) for entry in archive if not entry.isdir)
        with open_archive() as archive:
            for entry in archive:
                if entry.isfile:
                    yield Member(_decode_name(entry.pathname), io.BufferedReader(ChunkStream(read_blocks(entry))).read)
                if errors:
                    raise errors[0]
    except libarchive.ArchiveError as error:
        if not _ENCRYPTION_ERROR.search(str(error)):
            raise
        yield _ENCRYPTED


def read_compressed_file(content: bytes, name: str) -> Iterator[Item]:
    # Archivers extract a gzip file under the name in its header.
    if stored_name := re.match(rb"\x1f\x8b\x08[\x08-\x0b].{6}([^\0]{1,255})", content, re.DOTALL):
        yield Member(stored_name[1].decode("latin-1"))
    inner_name = re.sub(r"(?i)\.(?:gz|bz2|xz|zst|z)$", "", name.rpartition("/")[2])
    yield Member(inner_name)
    yield Member(inner_name, io.BufferedReader(ChunkStream(_decompress_chunks(content))).read)


def _decompress_chunks(content: bytes) -> Iterator[bytes]:
    if codec := detect_codec(content):
        # Archivers ignore bytes after the end of a gzip stream, and some DMARC reports have them.
        with suppress(gzip.BadGzipFile), codec.open_stream(io.BufferedReader(io.BytesIO(content))) as stream:
            yield from iter(partial(stream.read1, 1 << 16), b"")


def _decode_name(name: str | bytes | None) -> str:
    return name.decode("latin-1") if isinstance(name, bytes) else name or ""
