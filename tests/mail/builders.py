"""Small MIME messages, written out by hand so that they can be damaged."""

from testkit.samples import build_message


def build_part(body, content_type="text/plain", **headers):
    fields = "".join(f"{name.replace('_', '-')}: {value}\n" for name, value in headers.items())
    return f"Content-Type: {content_type}\n{fields}\n{body}"


def build_nested(subtype, *parts, boundary="inner"):
    return build_part(_join_parts(parts, boundary), f'multipart/{subtype}; boundary="{boundary}"')


def build_multipart(subtype, *parts, boundary="outer", **headers):
    return build_message(_join_parts(parts, boundary), f'multipart/{subtype}; boundary="{boundary}"', **headers)


def get_findings(parsed):
    """The names of the damage and the tricks."""
    return {name for name, count in parsed.findings.items() if count} - {"HTML_TAGS"}


def list_attachments(parsed):
    return [(part.content_type, part.name) for part in parsed.attachments]


def _join_parts(parts, boundary):
    return "".join(f"--{boundary}\n{each}\n" for each in parts) + f"--{boundary}--"
