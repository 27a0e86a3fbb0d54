from streamfilter.mqtt.link import Batch
from streamfilter.mqtt.redelivery import Deliveries


def test_groups_are_bounded_though_no_ping_is_answered():
    deliveries, count = Deliveries([]), 10_000
    batch = Batch(
        ["a"] * count, [b""] * count, [False] * count, list(range(1, count + 1)), [False] * count, 0
    )
    for _ in range(20):
        deliveries.admit(batch)
        number, _ = deliveries.close_group()
    assert number - deliveries.dropped_through == 7
