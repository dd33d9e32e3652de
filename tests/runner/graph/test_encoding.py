import json
from functools import reduce

from hypothesis import example, given
from hypothesis import strategies as st

from runner.graph import encoding

LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=10)


@given(VALUES)
@example({"\ud800": ["\0", "\udfff é", 10**40, -0.0, 1e16, 1.0, 5e-324]})
@example([10**40, -(10**400), -0.0, 1e16, 1.0, 5e-324, float("nan"), float("-inf"), "\0"])
@example(reduce(lambda inner, _: [inner], range(300), []))
def test_a_value_comes_back_exactly_from_plain_json_that_any_column_can_hold(value):
    text = encoding.dumps(value)
    assert b"\0" not in text.encode()
    assert repr(encoding.loads(text)) == repr(json.loads(text)) == repr(value)


def test_a_size_is_in_bytes_and_not_characters():
    assert encoding.size("€€") == 8
