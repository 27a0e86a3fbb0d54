from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from streamfilter.mqtt.subscriptions import Overlaps, merged
from tests.messages.test_topics import filters, topics


@given(st.lists(filters, max_size=5), topics)
def test_widened_subscriptions_bring_each_wanted_message_exactly_once(asked, topic):
    copies = sum(topic_matches_sub(s, topic) for s in merged(asked, widen=True))
    assert any(topic_matches_sub(s, topic) for s in asked) <= copies <= 1


@given(st.lists(filters, max_size=5), topics)
def test_with_ids_nothing_is_widened_and_one_copy_counts(asked, topic):
    subscriptions = merged(asked, widen=False)
    overlaps, is_wanted = Overlaps(subscriptions), any(topic_matches_sub(s, topic) for s in asked)
    copies = [
        [overlaps.ids[s]] if s in overlaps.ids else []
        for s in subscriptions
        if topic_matches_sub(s, topic)
    ]
    assert set(subscriptions) <= set(asked)
    assert sum(not overlaps.is_spare(topic, ids) for ids in copies) == is_wanted
    assert not overlaps.is_spare(topic, [number for ids in copies for number in ids])


@given(st.lists(filters, max_size=5), st.integers(0, 31), topics)
def test_a_backlog_counts_once_though_some_subscriptions_have_been_dropped(asked, kept, topic):
    earlier = merged(asked, widen=False)
    before = Overlaps(earlier)
    after = Overlaps([name for i, name in enumerate(earlier) if kept >> i & 1], earlier)
    copies = [
        [before.ids[s]] if s in before.ids else [] for s in earlier if topic_matches_sub(s, topic)
    ]
    assert sum(not after.is_spare(topic, ids) for ids in copies) == bool(copies)
