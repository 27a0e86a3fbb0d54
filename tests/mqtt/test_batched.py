"""Framing, without a socket."""

import asyncio
import random
from unittest.mock import Mock

import mqtt5
import pytest

from streamfilter.mqtt.batched import BatchedLink
from streamfilter.mqtt.broker import Broker
from streamfilter.mqtt.link import MAX_PACKET, Login

# The codec reports bad UTF-8 this way just before it panics.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")

PAYLOADS = [b"", b"x" * 200, b"true"]
STREAM = b"".join(
    packet.write()
    for packet in (
        mqtt5.ConnAckPacket(receive_max=20),
        mqtt5.PublishPacket("a/é", PAYLOADS[0]),
        mqtt5.PubAckPacket(5),
        mqtt5.PublishPacket(
            "b", PAYLOADS[1], qos=mqtt5.QoS(1), packet_id=9, user_properties=[("k", "v")]
        ),
        mqtt5.PingRespPacket(),
        mqtt5.SubAckPacket(3, [mqtt5.SubAckReasonCode(1)]),
        mqtt5.PubAckPacket(6, reason_code=mqtt5.PubAckReasonCode.NOT_AUTHORIZED, reason_str="no"),
        mqtt5.PublishPacket("c", PAYLOADS[2], retain=True),
    )
)


def fed(*pieces):
    link = BatchedLink(Broker("mqtt", "127.0.0.1", 1), Login("id", "will"), Mock())
    link.connection_made(Mock(spec=asyncio.Transport))
    for piece in pieces:
        if not link.lost.done():
            link.data_received(piece)
    return link


def heard(link):
    listener = link.listener
    payloads = [
        payload for call in listener.on_messages.call_args_list for payload in call.args[0].payloads
    ]
    confirmed = [pair for call in listener.on_confirmed.call_args_list for pair in call.args[0]]
    return payloads, confirmed, listener.on_pong.call_count, link.lost.done()


async def test_a_stream_cut_at_every_byte():
    expected = (PAYLOADS, [(5, 0), (6, 0x87)], 1, False)
    for cut in range(len(STREAM)):
        assert heard(fed(STREAM[:cut], STREAM[cut:])) == expected, cut
    assert heard(fed(*(bytes([byte]) for byte in STREAM))) == expected


async def test_corruption_ends_the_link_and_nothing_else():
    rng, ended = random.Random(0), 0
    for _ in range(1500):
        stream, cut = bytearray(STREAM), rng.randrange(len(STREAM))
        for _ in range(3):
            stream[rng.randrange(len(stream))] = rng.randrange(256)
        ended += fed(bytes(stream[:cut]), bytes(stream[cut:])).lost.done()
    assert 100 < ended < 1500


@pytest.mark.parametrize(
    "packet",
    [b"\x30\x05\x00\x02\xff\xfe\x00", b"\x30\xff\xff\xff\x7f\x00\x01a\x00" + bytes(MAX_PACKET)],
    ids=["utf-8", "size"],
)
async def test_a_bad_topic_or_an_endless_packet_ends_the_link(packet):
    assert fed(STREAM, packet).lost.done()
