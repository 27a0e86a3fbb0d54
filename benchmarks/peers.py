"""The standard job as one would write it by hand: python -m benchmarks.peers NAME PORT

These keep nothing on disk, check nothing and publish no state topic.
"""

import asyncio
import socket
import sys
import time

import msgspec
import numpy as np
import uvloop

from benchmarks.jobs import Job

MOVES, MEANS = Job().parameters()
STATES = [f"s{i}" for i in range(8)]
MEANS_BY_STATE, BIAS = MEANS.T.copy(), -0.5 * (MEANS**2).sum(axis=0)
AHEAD = np.hstack([np.eye(8), MOVES, np.linalg.matrix_power(MOVES, 10)])
UNIFORM = np.full(8, 1 / 8)
SUBSCRIPTION = "in0/+/data"

Reading = msgspec.defstruct("Reading", [(name, float) for name in Job().names], gc=False)
Shares = msgspec.defstruct("Shares", STATES, gc=False)
decode, encode = msgspec.json.Decoder(Reading).decode, msgspec.json.Encoder().encode
priors = {}


def answer(topic, payload):
    entity, reading = topic.split("/")[1], decode(payload)
    prior, step = priors.get(entity) or (UNIFORM, 0)
    joint = prior * np.exp(MEANS_BY_STATE.dot((reading.x0, reading.x1, reading.x2)) + BIAS)
    ahead = joint.dot(AHEAD)
    ahead /= joint.sum()
    priors[entity] = ahead[8:16], step + 1
    shares = ahead.tolist()
    belief = {
        "entity": entity,
        "step": step + 1,
        "time": time.time(),
        "state": STATES[joint.argmax()],
        "belief": Shares(*shares[:8]),
        "predictions": {"1": Shares(*shares[8:16]), "10": Shares(*shares[16:])},
    }
    return f"streamfilter/f/{entity}/belief", encode(belief)


async def gmqtt(port):
    from gmqtt import Client

    client = Client("peer")
    client.on_message = lambda _, topic, payload, qos, properties: (
        client.publish(*answer(topic, payload)) or 0
    )
    await client.connect("127.0.0.1", port, version=4)
    client.subscribe(SUBSCRIPTION, qos=1)
    client.publish("streamfilter/status", "online")
    await asyncio.Event().wait()


async def paho(port):
    from paho.mqtt.client import CallbackAPIVersion, Client

    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: client.publish(
        *answer(message.topic, message.payload)
    )
    client.connect("127.0.0.1", port)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.subscribe(SUBSCRIPTION, qos=1)
    client.publish("streamfilter/status", "online")
    client.loop_forever()


async def aiomqtt(port):
    from aiomqtt import Client

    no_delay = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    async with Client("127.0.0.1", port, socket_options=no_delay) as client:
        await client.subscribe(SUBSCRIPTION, qos=1)
        await client.publish("streamfilter/status", "online")
        async for message in client.messages:
            await client.publish(*answer(message.topic.value, message.payload))


async def echo(port):
    """No filter at all: every read is answered at once, with payloads of a belief's size."""
    import mqtt5

    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    wanted = [mqtt5.TopicFilter(SUBSCRIPTION, max_qos=mqtt5.QoS.AT_LEAST_ONCE)]
    hello = mqtt5.ConnectPacket("echo", clean_start=True), mqtt5.SubscribePacket(1, wanted)
    online = mqtt5.PublishPacket("streamfilter/status", b"online")
    writer.write(b"".join(packet.write() for packet in (*hello, online)))
    reply, rest = mqtt5.PublishPacket("streamfilter/f/e1234/belief", bytes(420)).write(), b""
    while data := await reader.read(2**18):
        view, out = memoryview(rest + data), []
        try:
            while view:
                packet, size = mqtt5.read(view)
                view = view[size:]
                if type(packet) is mqtt5.PublishPacket:
                    out += reply, mqtt5.PubAckPacket(packet.packet_id).write()
        except IndexError:
            pass
        rest = bytes(view)
        writer.write(b"".join(out))


if __name__ == "__main__":
    uvloop.run({f.__name__: f for f in (gmqtt, paho, aiomqtt, echo)}[sys.argv[1]](int(sys.argv[2])))
