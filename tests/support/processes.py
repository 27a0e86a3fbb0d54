"""Real servers on free loopback ports, and a client to talk to them."""

import json
import os
import queue
import shutil
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

import paho.mqtt.client as paho
import pytest
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parent.parent.parent
COMMAND = [sys.executable, "-m", "streamfilter"]


def program(name, package=None):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin")
    if not path:
        pytest.skip(f"needs {name}: install the package {package or name}")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, timeout=20):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def fetch(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}{path}", timeout=20) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


class Process:
    def __init__(self, command, log, **options):
        self.command, self.log_path, self.options = list(map(str, command)), log, options

    def start(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self.options)
        return self

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_until(self, condition, timeout=20):
        def holds():
            assert self.process.poll() is None, self.log
            return condition()

        return eventually(holds, timeout)

    def wait_for_log(self, text, timeout=120):
        self.wait_until(lambda: text in self.log, timeout)

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.kill()
        print(self.log[-3000:])


class Mosquitto(Process):
    def __init__(self, folder, settings="allow_anonymous true"):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        conf = folder / f"mosquitto-{self.port}.conf"
        # As root it would otherwise become a user who cannot read the test's files.
        user = "user root" if os.geteuid() == 0 else ""
        conf.write_text(
            f"{user}\nmax_queued_messages 0\nlistener {self.port} 127.0.0.1\n{settings}\n"
        )
        super().__init__([program("mosquitto"), "-c", conf], conf.with_suffix(".log"))

    def start(self):
        super().start()
        self.wait_until(lambda: listens(self.port))
        return self


class Daemon(Process):
    def __init__(
        self, folder, config, *, ready=True, name="config", command=(*COMMAND, "run"), **options
    ):
        self.port, self.path, self.ready = free_port(), folder / f"{name}.yaml", ready
        self.configure(config)
        super().__init__([*command, self.path], folder / f"{name}-{self.port}.log", **options)

    def configure(self, config):
        self.path.write_text(json.dumps({"http": f"127.0.0.1:{self.port}"} | config))

    def start(self):
        super().start()
        if self.ready:  # the first start compiles the kernels
            self.wait_until(self.is_ready, 180)
        return self

    def is_ready(self):
        return self.get("/readyz")[0] == 200

    def get(self, path):
        return fetch(self.port, path)

    def api(self, path):
        status, body = self.get(f"/api{path}")
        return json.loads(body) if status == 200 else None

    def metric(self, name, **labels):
        text = self.get("/metrics")[1]
        assert f"# TYPE streamfilter_{name} " in text, "there is no such metric"
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name.removeprefix("streamfilter_") == name
            and labels.items() <= sample.labels.items()
        )


class Client:
    """Hears everything under `streamfilter` and `homeassistant`."""

    def __init__(self, port, topics=("streamfilter/#", "homeassistant/#")):
        self.latest, self._queues, self._subscribed = {}, {}, threading.Event()
        self._all = []
        self._paho = client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.on_connect = lambda *_: client.subscribe([(topic, 1) for topic in topics])
        client.on_subscribe = lambda *_: self._subscribed.set()
        client.on_message = self._on_message
        client.reconnect_delay_set(0.1, 0.2)
        client.connect("127.0.0.1", port)

    def _on_message(self, client, data, message):
        self.latest[message.topic] = message.payload.decode(errors="replace")
        self._all.append((message.topic, message.payload))
        self._queue(message.topic).put(message)

    def _queue(self, topic):
        return self._queues.setdefault(topic, queue.SimpleQueue())

    def send(self, topic, payload="", *, retain=False, wait=True, qos=1):
        text = payload if isinstance(payload, str | bytes) else json.dumps(payload)
        sent = self._paho.publish(topic, text, qos=qos, retain=retain)
        if wait:
            sent.wait_for_publish(20)

    def payloads(self, topic):
        """All so far."""
        return [payload for heard, payload in self._all if heard == topic]

    def next(self, topic, timeout=20):
        return self._queue(topic).get(timeout=timeout)

    def belief(self, path):
        return json.loads(self.next(f"streamfilter/{path}/belief").payload)

    def state(self, path):
        return self.next(f"streamfilter/{path}/state").payload.decode()

    def __enter__(self):
        self._paho.loop_start()
        assert self._subscribed.wait(20)
        return self

    def __exit__(self, *_):
        self._paho.disconnect()
        self._paho.loop_stop()


def retained(port):
    """What a new subscriber is given."""
    with Client(port) as client:
        client.send("streamfilter/end-of-retained", "end")
        client.next("streamfilter/end-of-retained")
        return {topic: text for topic, text in client.latest.items() if text != "end"}


def cli(*arguments, status=0, **options):
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
