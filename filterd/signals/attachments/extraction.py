"""Recursive extraction of one attachment. It runs in the subprocess, which enforces the time and memory limits."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from filterd.signals.attachments.file_types import (
    DISK_IMAGE_SIGNATURE_BYTES,
    FileType,
    check_file,
    detect_content_type,
    get_declared_type,
    select_reader_types,
)
from filterd.signals.attachments.results import Finding, Indicator, Item, Member, Request, Result
lazy from filterd.signals.attachments import archives, images, limits, markup, office, pdf

_CHUNK_BYTES = 1 << 20


class LimitExceededError(Exception):
    """Its message is a predicate for ATTACHMENT_UNREADABLE."""


@dataclass
class Extraction:
    request: Request
    remaining_bytes: int = limits.EXPANDED_BYTES
    remaining_members: int = limits.MEMBERS

    def extract_results(self) -> Iterator[Result]:
        request = self.request
        try:
            yield from self._read_file((request.name,), request.content, request.media_type)
        except LimitExceededError as error:
            yield Finding(Indicator.ATTACHMENT_UNREADABLE, str(error), (request.name,))

    def _read_file(self, path: tuple[str, ...], content: bytes, media_type: str) -> Iterator[Result]:
        if len(path) > limits.NESTING_DEPTH:
            yield Finding(Indicator.ATTACHMENT_UNREADABLE, f"is nested more than {limits.NESTING_DEPTH} deep", path)
            return
        content_type = detect_content_type(content)
        for file_type in select_reader_types(content_type, get_declared_type(path[-1], media_type)):
            try:
                for item in self._run_reader(file_type, path, content):
                    if isinstance(item, Member):
                        yield from self._read_member((*path, item.name), item)
                    else:
                        yield replace(item, path=path) if isinstance(item, Finding) else item
            except ImportError, LimitExceededError, MemoryError:
                raise
            except Exception:  # each library has its own exceptions for damaged input
                # A wrong name is no damage, and a truncated image is common in bounces.
                if file_type is content_type and file_type is not FileType.IMAGE:
                    yield Finding(Indicator.ATTACHMENT_UNREADABLE, f"is {file_type} that cannot be read", path)

    def _read_member(self, path: tuple[str, ...], member: Member) -> Iterator[Result]:
        self.remaining_members -= member.read is None
        if self.remaining_members < 0:
            raise LimitExceededError(f"has more than {limits.MEMBERS:,} members")
        content = member.read(DISK_IMAGE_SIGNATURE_BYTES) if member.read else b""
        content_type = detect_content_type(content)
        for indicator, predicate in check_file(member.name, content_type):
            yield Finding(indicator, predicate, path)
        reader_types = select_reader_types(content_type, get_declared_type(member.name, member.media_type))
        if member.read and reader_types and (self.request.is_deep or reader_types != [FileType.IMAGE]):
            chunks = []
            while content:
                self.remaining_bytes -= len(content)
                if self.remaining_bytes < 0:
                    raise LimitExceededError(f"expands to more than {limits.EXPANDED_BYTES >> 20} MB")
                chunks.append(content)
                content = member.read(_CHUNK_BYTES)
            content = b"".join(chunks)
            del chunks
            yield from self._read_file(path, content, member.media_type)

    def _run_reader(self, file_type: FileType, path: tuple[str, ...], content: bytes) -> Iterator[Item]:
        is_deep = self.request.is_deep
        charset = self.request.charset if len(path) == 1 else ""
        match file_type:
            case FileType.ZIP:
                yield from archives.read_zip(content, is_deep)
            case FileType.RAR:
                yield from archives.read_rar(content)
            case FileType.ARCHIVE | FileType.DISK_IMAGE:
                yield from archives.read_archive(content)
            case FileType.COMPRESSED:
                yield from archives.read_compressed_file(content, path[-1])
            case FileType.OLE:
                yield from office.read_ole_file(content)
            case FileType.TNEF:
                yield from office.read_tnef(content)
            case FileType.PDF:
                yield from pdf.read_pdf(content, is_deep)
            case FileType.IMAGE if is_deep:
                yield from images.read_image(content)
            case FileType.HTML | FileType.SVG:
                yield from markup.read_web_page(content, charset, path[-1], file_type)
            case FileType.CALENDAR:
                yield from markup.read_calendar(content, charset)
            case FileType.MESSAGE:
                yield from markup.read_message(content)
