"""The readers, without sockets."""

from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from leaktap.addon.proxy.http2 import PREFACE
from leaktap.addon.proxy.request import Request
from support.wire import VALUE, frame
from support.wire_samples import HTTP1, HTTP2, read

quick = settings(derandomize=True, deadline=None, max_examples=120, database=None)

http1 = st.lists(st.sampled_from(HTTP1), max_size=4).map(b"".join)
http2 = st.lists(st.sampled_from(HTTP2), max_size=5, unique=True).map(
    lambda frames: PREFACE + frame(4, b"") + b"".join(frames)
)


@st.composite
def spliced(draw, traffic, inserts):
    data = draw(traffic)
    at = draw(st.integers(0, len(data)))
    return data[:at] + draw(inserts) + data[at + draw(st.integers(0, 3)) :]


traffic = http1 | http2
damaged = spliced(traffic, st.binary(max_size=4)).filter(lambda data: data[:1] != b"\x16")


@quick
@given(traffic | damaged, st.lists(st.integers(0, 300), max_size=6))
def test_the_result_does_not_depend_on_how_the_bytes_are_cut(data, cuts):
    cuts = [0, *sorted(cuts), len(data) + 300]
    whole = read([data])
    assert read(data[start:end] for start, end in pairwise(cuts)) == whole
    assert read(data[at : at + 1] for at in range(len(data))) == whole


@quick
@given(spliced(http1, st.just(b"<" + VALUE + b">")))
def test_a_value_put_anywhere_in_http1_comes_out_whole_or_with_a_problem(data):
    requests = [event for event in read([data]) if isinstance(event, Request)]
    kept = repr([request.message() for request in requests])
    assert VALUE[3:].decode() in kept
    assert VALUE.decode() in kept or any(request.problem for request in requests)
