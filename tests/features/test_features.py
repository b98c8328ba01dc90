import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.features.indicators import extract_indicators
from filterd.features.ngrams import WHOLE_WORDS, hash_ngrams, sort_unique
from filterd.mail.message import parse_message
from testkit.samples import build_message

texts = st.binary(max_size=60) | st.text("ab ", max_size=60).map(str.encode)


def long_hash(piece, gram):
    return (int.from_bytes(piece, "little") * 0x9E3779B97F4A7C15 << 8 * (8 - gram)) % 2**64 >> 32


@given(texts, st.integers(4, 8))
def test_grams_hash_as_a_plain_loop_would(text, gram):
    grams = [(b" " + text + b" " * 8)[start : start + gram] for start in range(len(text) + 1)]
    short = [int.from_bytes(piece, "little") * 0x9E3779B1 % 2**32 for piece in grams]
    assert hash_ngrams(text, gram).tolist() == (short if gram == 4 else [long_hash(piece, gram) for piece in grams])


@given(texts)
def test_words_hash_by_their_first_eight_bytes(text):
    assert hash_ngrams(text, WHOLE_WORDS).tolist() == [long_hash(word[:8], 8) for word in text.split(b" ")]


@given(st.lists(st.integers(0, 20), min_size=1))
def test_distinct_is_sorted_and_without_repeats(numbers):
    assert sort_unique(np.array(numbers, np.uint32)).tolist() == sorted(set(numbers))


@given(st.binary() | st.builds(build_message, st.text(), st.just("text/html"), from_=st.text(), to=st.text()))
def test_indicators_are_finite_and_never_negative(raw):
    assert all(0 <= value < math.inf for value in extract_indicators(parse_message(raw)).values())


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("DATE_MALFORMED", {"date": "Tue, 7 Jan 25 10:00 -1900"}),
        ("MESSAGE_ID_MALFORMED", {"message_id": "12345"}),
        ("MESSAGE_ID_FROM_SENDER", {"message_id": "<1@mail.example.org>"}),
        ("NAME_IN_ADDRESS", {"from_": "Example News <news@example.org>"}),
        ("NAME_NOT_IN_ADDRESS", {"from_": "Prize Office <x1@example.org>"}),
        ("TO_SENDER", {"to": "Sender@example.org"}),
        ("LINKS_TO_SENDER", {"body": "See https://www.example.org/a"}),
        ("LINKS_ALL_ELSEWHERE", {"body": "See https://www.example.net/a"}),
        ("EXCLAMATIONS", {"body": "Now!"}),
        ("HTML_BOGUS_TAGS", {"body": "<qzx>a", "content_type": "text/html"}),
        ("ATTACHED_FILE", {"content_type": "application/pdf; name=a.pdf"}),
    ],
)
def test_an_indicator_shows_when_its_cause_does(name, changes):
    assert extract_indicators(parse_message(build_message(**changes)))[name] > 0
    assert not extract_indicators(parse_message(build_message())).get(name)


@pytest.mark.parametrize("host", ["notexample.org", "not-example.org", "example.org.test", "example.organic"])
def test_a_similar_host_does_not_match_the_sender(host):
    hop = f"from {host} ({host} [203.0.113.9]) by mx.example.com"
    indicators = extract_indicators(
        parse_message(f"Received: {hop}\r\n".encode() + build_message(message_id=f"<1@{host}>", received=hop))
    )
    assert not indicators["MESSAGE_ID_FROM_SENDER"]
    assert not indicators["ROUTE_NAMES_SENDER"]
