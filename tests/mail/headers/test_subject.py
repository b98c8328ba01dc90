import email
import email.policy

import pytest

from filterd.common.trust import TrustBoundary
from filterd.mail.headers.subject import prefix_subject
from filterd.mail.message import parse_message
from testkit.samples import build_message


@pytest.mark.parametrize("prefix", ["[SPAM]", "[СПАМ]"])
@pytest.mark.parametrize(
    ("field", "subject"),
    [
        (b"Subject: Hello\r\n", " Hello"),
        (b"SUBJECT:\r\n Hello\r\n\tagain\r\n", " Hello\tagain"),
        (b"Subject: =?utf-8?q?J=C3=B6rg?=\r\n", " Jörg"),
        (b"Subject: " + b"x" * 989 + b"\r\n", " " + "x" * 989),
        (b"Subject:\r\n", ""),
        (b"", ""),
    ],
)
def test_the_prefix_is_displayed_once_and_nothing_else_changes(prefix, field, subject):
    tail = b"To: a@example.org\r\n\r\nSubject: body\r\n"
    prefixed = prefix_subject(field + tail, prefix)
    assert email.message_from_bytes(prefixed, policy=email.policy.SMTP)["Subject"] == prefix + subject
    assert prefixed.endswith(b"\r\n" + tail)
    assert max(map(len, prefixed.splitlines())) <= 998
    assert prefix_subject(prefixed, prefix) == prefixed


@pytest.mark.parametrize("prefix", ["[Werbung]", "!! ", "Müll:", "[SPAM] high"])
@pytest.mark.parametrize("subject", ["Hello", "=?utf-8?q?Gr=C3=BC=C3=9Fe?=", "[Werbung] Sale", "[SPAM] Hi", "", None])
def test_a_prefixed_copy_has_the_identity_and_subject_of_the_original(prefix, subject):
    raw, trust = build_message(subject=subject), TrustBoundary(subject_prefix=prefix)
    original, copy = parse_message(raw, trust), parse_message(prefix_subject(raw, prefix), trust)
    assert (copy.identity, copy.headers) == (original.identity, original.headers)


@pytest.mark.parametrize(
    "tag",
    [
        "SPAM:",
        "***UNCHECKED***",
        "** Spamverdacht **",
        "{Disarmed}",
        "{Fraud?}",
        "[BULK]",
        "[Norton AntiSpam]",
        "+++SPAM+++",
        "--SPAM--",
        "SPAM-HIGH:",
        "[SPAM] {Disarmed}",
        "[迷惑メール]",
        "<<SPAM>>",
        "[Probably spam 7.5]",
    ],
)
def test_tags_of_other_filters_are_not_part_of_the_subject(tag):
    assert parse_message(build_message(subject=f"{tag} Cheap pills")).subject == "Cheap pills"


@pytest.mark.parametrize(
    "subject", ["Spam filter settings", "[bulk-orders] March", "Re: spam: what now?", "[virus] Flu"]
)
def test_ordinary_subjects_are_unchanged(subject):
    assert parse_message(build_message(subject=subject)).subject == subject
