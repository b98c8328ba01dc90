"""The properties that the fuzz targets check, on seeded input."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from filterd.delivery.relay import encode_smtp_data
from filterd.mail.headers.results import convert_to_crlf
from tests.fuzz import milter, smtp, spamd, stamp

CHUNK_SIZE = st.integers(0, 40).map(lambda size: bytes([size]))


def join_pieces(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=25).map(b"".join)


@given(CHUNK_SIZE, join_pieces(b"\r\n", b"\r", b"\n", b".", b"a", b"\r\n.", b"\r\n.\r\n"))
def test_data_reads_the_same_in_any_chunks_and_is_relayed_as_one_message(size, stream):
    smtp.check_input(size + stream)


@given(
    join_pieces(b"X-Spam-Flag:", b"x-spam-", b"To:", b"\r\n", b"\n", b"\r", b" ", b"\t", b":", b"a", b"From ", b"\0")
)
@example(b"X-Spam-A: 1\nX-Spam-B: 2\n more")
def test_removing_our_headers_gives_back_the_input(raw):
    stamp.check_input(raw)


@given(st.lists(join_pieces(b"X-Spam-Flag", b"x-spa", b"To", b"\0", b":", b"\r", b"\n", b" ", b"\t"), max_size=4))
def test_header_packets_become_crlf_lines_and_result_headers_are_named(payloads):
    milter.check_header_packets(payloads)


@pytest.mark.parametrize("target", [milter, spamd])
@given(st.data(), CHUNK_SIZE)
def test_any_split_of_a_whole_or_damaged_stream_gives_the_same_result(target, data, size):
    stream = data.draw(st.sampled_from(target.SEEDS))[1:]
    index = data.draw(st.integers(0, len(stream)))
    target.check_input(size + stream)
    target.check_input(size + stream[:index] + data.draw(st.binary(max_size=2)) + stream[index + 1 :])


@pytest.mark.parametrize("offset", range(-3, 3))
@pytest.mark.parametrize("ending", [b"\r", b"\n", b"\r\n"])
def test_a_line_end_is_seen_at_the_edge_of_a_block(offset, ending):
    line = b"a" * ((1 << 18) + offset)
    clean = convert_to_crlf(line + ending + b".b")
    assert clean == line + b"\r\n.b"
    assert b"".join(encode_smtp_data(clean)) == line + b"\r\n..b\r\n.\r\n"
    stamp.check_input(line + ending + b"X-Spam-A: 1" + ending + b" 2" + ending + b"To: a")
    stamp.check_input(b"X-Spam-A:" + line[9:] + ending + b" 2" + ending + b"To: a")
