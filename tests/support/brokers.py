"""Brokers other than Mosquitto."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.processes import ROOT, Process, free_port, listens, program


def installed(name, path):
    """By .ci/run, or wherever STREAMFILTER_SERVERS says."""
    found = Path(os.environ.get("STREAMFILTER_SERVERS", ROOT / ".servers"), name, path)
    if not found.exists():
        pytest.skip(f"needs {name}: .ci/run installs it")
    return found


class Broker(Process):
    def __init__(self, command, folder, **options):
        self.url = f"mqtt://127.0.0.1:{self.port}"
        super().__init__(command, folder / "broker.log", start_new_session=True, **options)

    def start(self):
        super().start()
        self.wait_until(lambda: listens(self.port), 120)
        return self

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Nats(Broker):
    def __init__(self, folder):
        self.port, conf = free_port(), folder / "nats.conf"
        conf.write_text(
            f'server_name: test\nlisten: "127.0.0.1:{free_port()}"\n'
            f'jetstream {{store_dir: "{folder}"}}\n'
            f'mqtt {{listen: "127.0.0.1:{self.port}", ack_wait: "1s"}}\n'
        )
        super().__init__([program("nats-server"), "-c", conf], folder)


class RabbitMq(Broker):
    def __init__(self, folder):
        server, self.port = installed("rabbitmq", "bin/rabbitmq-server"), free_port()
        (folder / "plugins").write_text("[rabbitmq_mqtt].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp = none\nmqtt.listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            "distribution.listener.interface = 127.0.0.1\n"
        )
        settings = {
            "PATH": f"{server.parent}:{os.environ['PATH']}",
            "HOME": folder,
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": free_port(),
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_DIST_PORT": free_port(),
            "RABBITMQ_CONFIG_FILE": folder / "rabbitmq.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": folder / "plugins",
            "RABBITMQ_MNESIA_BASE": folder / "data",
            "RABBITMQ_LOG_BASE": folder,
        }
        # epmd is started here, or else it would be a daemon that outlives the test.
        command = ["sh", "-c", 'epmd & sleep 0.3; exec "$0"', server]
        super().__init__(command, folder, env={key: str(value) for key, value in settings.items()})
