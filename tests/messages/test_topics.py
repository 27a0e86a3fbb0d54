from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from streamfilter.messages.decoding.topics import (
    Pattern,
    PatternIndex,
    check_topic,
    escape_all,
    varying_level,
)
from streamfilter.messages.publishing.destination import DEVICE_PREFIX
from streamfilter.messages.router import MANY
from tests.support.models import Bench, plan

topics = (
    st.lists(st.sampled_from(["a", "b", "c", ""]), min_size=1, max_size=4)
    .map("/".join)
    .filter(bool)
)
filters = st.builds(
    lambda levels, rest: "/".join(levels + rest),
    st.lists(st.sampled_from(["a", "b", "+"]), max_size=3),
    st.sampled_from([["#"], ["a"], ["+"]]),
)


@given(st.lists(filters, max_size=5), topics)
def test_matching_is_pahos(subscriptions, topic):
    index = PatternIndex((Pattern(text), text) for text in subscriptions)
    assert sorted(index.find(topic.split("/"))) == sorted(
        s for s in subscriptions if topic_matches_sub(s, topic)
    )


@pytest.mark.parametrize(
    ("pattern", "topic", "subscription"),
    [("z/{entity#}", "z/up/stairs", "z/#"), ("z/{entity#}/+/end", "z/up/stairs/x/end", "z/#")],
)
def test_a_capture_of_several_levels(pattern, topic, subscription):
    assert Pattern(pattern).capture("entity", topic.split("/")) == "up/stairs"
    assert Pattern(pattern).subscription == subscription


@given(
    st.text(min_size=1, max_size=20)
    | st.sampled_from(["a/b", "+", "#", "%2F", "\x00", "\uffff", "\x85"])
)
def test_any_name_is_one_safe_level(name):
    (level,) = escape_all([name])
    check_topic(level)
    assert not set(level) & set("/+#")
    assert unquote(level) == name


@given(st.lists(filters, max_size=3), st.lists(topics, max_size=20), st.integers(0, 2))
def test_a_shape_routes_as_each_of_its_topics_would(others, sent, level):
    named = "/".join("{entity}" if i == level else "+" for i in range(3))
    inputs = [{"topic": named}, *({"topic": topic, "entity": "e"} for topic in others)]
    router = Bench(plan(inputs=inputs)).pipeline.router
    sent = [topic.replace("c", name) for topic in sent for name in ("x", "y", "status", "f")]
    assert list(map(router._find_and_remember, sent)) == list(map(router._find, sent))


LEVELS = st.sampled_from(["in", "data", "", "e", "f", "set", "e\0in", "data\0in", DEVICE_PREFIX])


@settings(max_examples=300)
@given(
    st.sampled_from(["in/{entity}/data", "{entity}/data", "in/{entity}", "+/{entity}/+"]),
    st.lists(st.tuples(st.integers(0, MANY), st.lists(LEVELS, min_size=1, max_size=4)), max_size=2),
)
def test_a_batch_is_routed_as_each_of_its_messages(pattern, odd_ones):
    names = [Pattern(pattern).example({"entity": f"e{i}"}) for i in range(MANY + 1)]
    for position, levels in odd_ones:
        names[position] = "/".join(levels)
    inputs = [{"topic": pattern}, {"topic": "data/f/data", "entity": "another"}]
    together, alone = (Bench(plan(inputs=inputs, homeassistant=True)) for _ in "ab")
    sent = [(name, {"umbrella": True}, False) for name in names]
    for _ in range(2):  # the second time, the topics' shapes are known
        assert together.send_all(sent) == [b for each in sent for b in alone.send_all([each])]


@given(
    st.lists(st.lists(LEVELS, min_size=3, max_size=4), min_size=1, max_size=3), st.integers(0, 2)
)
def test_a_varying_level_is_the_only_one_that_varies(split, level):
    others = {(*levels[:level], *levels[level + 1 :]) for levels in split}
    names = ["/".join(levels) for levels in split]
    is_alike = len(others) == 1 and "\0" not in "".join(names)
    assert varying_level(names, level) == [levels[level] for levels in split if is_alike]
