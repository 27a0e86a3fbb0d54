from streamfilter.mqtt.outbox import MAX_QUEUED_BYTES, Outbox


def sent_by(outbox, window):
    sent = []
    outbox.send(window, lambda topic, payload, retain: sent.append((topic, payload)) or len(sent))
    return sent


def test_what_is_unconfirmed_goes_again_except_a_state_which_may_be_wrong():
    outbox = Outbox([])
    outbox.queue("a", b"belief", False)
    for topic, payload in (("b", b"idle"), ("c", b""), ("d", b"idle")):
        outbox.retain(topic, payload)
    assert len(sent_by(outbox, 3)) == 3
    outbox.recall()
    assert sent_by(outbox, 9) == [("a", b"belief"), ("c", b"")]


def test_clearing_follows_what_it_erases_and_is_remembered_until_confirmed():
    outbox = Outbox([])
    outbox.queue("a", b"belief", True)
    outbox.retain("a", b"")
    assert sent_by(outbox, 9) == [("a", b"belief"), ("a", b"")]
    outbox.confirm(1)
    assert outbox.uncleared_changes == {"a": True}
    outbox.confirm(2)
    assert (outbox.uncleared_changes, outbox.queued_bytes) == ({"a": False}, 0)


def test_the_queue_is_bounded():
    outbox, payload = Outbox([]), bytes(2**20)
    assert (
        sum(outbox.queue("a", payload, False) for _ in range(1000)) == MAX_QUEUED_BYTES // 2**20 + 1
    )


def test_what_is_refused_is_tried_again_unless_it_was_replaced():
    outbox = Outbox(["gone"])
    outbox.retain("a", b"old")
    sent_by(outbox, 9)
    outbox.retain("a", b"new")
    for packet_id in (1, 2):
        outbox.confirm(packet_id, refused=True)
    assert sent_by(outbox, 9) == [("a", b"new")]
    outbox.retry_refused()
    assert (sent_by(outbox, 9), outbox.uncleared_changes) == ([("gone", b"")], {"gone": True})
