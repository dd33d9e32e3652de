import copy
import json

from hypothesis import given
from hypothesis import strategies as st

from runner.graph import changes, encoding

KEYS = st.sampled_from("abc")
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0, "", "x", "\0", "\ud800", "x" * 300, "x" * 301]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)
STATES = st.builds(lambda one, two: {"one": one, "two": two}, VALUES, VALUES)


@given(STATES, STATES)
def test_stored_changes_give_back_the_very_same_state(old, new):
    state = copy.deepcopy(old)
    changes.apply(state, json.loads(encoding.dumps(changes.between(old, new)).encode()))
    assert json.dumps(state) == json.dumps(new)  # unlike ==, this tells 1 from True and minds the order of keys


def test_only_what_grew_is_stored():
    old = {"messages": ["a"], "seen": {"a": 1}, "same": 1}
    new = {"messages": ["a", "b"], "seen": {"a": 1, "b": 2}, "same": 1}
    assert changes.between(old, new) == {"messages": {"append": ["b"]}, "seen": {"edit": {"b": {"set": 2}}}}
