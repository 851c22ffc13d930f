import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odpipeline.collection.messages import as_lines

TEXT = st.text(' \t\n"\\uad8é😀')
JSON = st.recursive(
    st.none() | st.integers() | TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=8
)


def accept_all(_payload):
    return None


def as_line(topic, payload, accept):
    return as_lines([(topic, payload)], lambda payloads: list(map(accept, payloads)))[0]


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(JSON, st.booleans())
def test_a_payload_becomes_the_standard_librarys_compact_form(value, ensure_ascii):
    spaced = json.dumps(value, indent=2, ensure_ascii=ensure_ascii).encode()
    compact = json.dumps(value, separators=(",", ":"), ensure_ascii=ensure_ascii).encode()
    assert as_line("topic", spaced, accept_all) == (compact, True)


def test_numbers_keep_their_digits_and_a_byte_order_mark_goes():
    line = as_line("topic", b"\xef\xbb\xbf[1.10, 1746057600.123456789012]\r\n", accept_all)
    assert line.text == b"[1.10,1746057600.123456789012]"


@pytest.mark.parametrize(
    "payload", [b"", b"{", b"{} {}", b"[NaN]", b'"a\nb"', b'"\\uD800"', pytest.param(b"[" * 100_000, id="deep")]
)
def test_what_a_strict_reader_would_refuse_is_set_aside_whole(payload):
    line = as_line("topic", payload, accept_all)
    assert not line.usable
    assert json.loads(line.text)["payload"].encode() == payload


def test_binary_payloads_are_kept_as_base64():
    assert base64.b64decode(json.loads(as_line("topic", b"\xff\0", accept_all).text)["payload_base64"]) == b"\xff\0"


def test_a_shape_that_trips_the_check_does_not_stop_the_feed():
    line = as_line("topic", b"[]", lambda payload: json.loads(payload)["device"])
    assert json.loads(line.text)["reason"] == "unexpected shape (TypeError)"


def test_one_such_shape_costs_its_batch_nothing_else():
    messages = [("topic", payload) for payload in (b'{"fault":null}', b"[]", b"{", b'{"fault":"x"}', b'{"fault":null}')]
    lines = as_lines(messages, lambda payloads: [json.loads(payload)["fault"] for payload in payloads])
    assert [line.usable for line in lines] == [True, False, False, False, True]
