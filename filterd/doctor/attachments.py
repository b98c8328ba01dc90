"""Checking that the attachment subprocess starts and has its libraries."""

import io
import tarfile
import time
from collections.abc import Iterator
from contextlib import closing

from filterd.common.errors import FilterdError
from filterd.doctor import Finding, report_ok, report_problem
from filterd.signals.attachments import limits
from filterd.signals.attachments.process import ExtractionProcess
from filterd.signals.attachments.results import Done, Request


def check_attachment_reader() -> Iterator[Finding]:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as writer:  # libarchive reads this format
        writer.addfile(tarfile.TarInfo("empty"))
    request = Request("test.tar", "", "", archive.getvalue(), False, limits.ATTACHMENT_CPU_SECONDS)
    try:
        with closing(ExtractionProcess()) as process:
            results = list(process.extract_results(request, time.monotonic() + limits.MESSAGE_WALL_SECONDS))
    except FilterdError as error:
        yield report_problem(f"attachments cannot be read: {error}", "reinstall filterd")
        return
    if errors := [result.error for result in results if isinstance(result, Done) and result.error]:
        fix = "install libarchive (on Debian, `apt-get install libarchive13`)"
        yield report_problem(f"7z, RAR, tar, CAB and ISO attachments cannot be read: {errors[0]}", fix)
    else:
        yield report_ok("attachments can be read")
