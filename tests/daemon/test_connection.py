import os
import ssl
import subprocess

import pytest
import trustme

from streamfilter.mqtt.broker import Broker
from tests.support.models import config
from tests.support.processes import Client, Mosquitto, eventually, free_port, program, retained
from tests.support.scripted import Proxy


def test_a_broker_that_is_down_at_first_and_then_forgets_everything(broker, launch, protocol):
    broker.kill()
    daemon = launch(config(broker.url, protocol), ready=False)
    daemon.wait_for_log("will keep trying")
    assert (daemon.get("/healthz")[0], daemon.is_ready()) == (200, False)
    for step in (1, 2):
        broker.start()
        eventually(daemon.is_ready)
        eventually(lambda step=step: step == 1 or "streamfilter/f/a/state" in retained(broker.port))
        with Client(broker.port) as client:
            client.send("sensors/a/umbrella", "true")
            assert client.belief("f/a")["step"] == step
        broker.kill()
        eventually(lambda: not daemon.is_ready())
    assert (daemon.metric("reconnects_total"), daemon.stop()) == (1, 0)


def test_a_broker_that_goes_silent(broker, client, launch, stack, protocol):
    proxy = stack.enter_context(Proxy(broker.port))
    settings = config(proxy.url, protocol)
    settings["broker"]["keepalive"] = "3s"
    daemon = launch(settings)
    proxy.freeze()
    client.send("sensors/a/umbrella", "true")
    assert client.belief("f/a")["step"] == 1
    daemon.wait_for_log("lost mqtt://")


@pytest.mark.parametrize(
    "answer", [b"\x20\x02\x00\x01", b"", None], ids=["refuses", "hangs-up", "silent"]
)
def test_an_old_broker_is_found_out(broker, client, launch, stack, answer):
    daemon = launch(config(stack.enter_context(Proxy(broker.port, answer)).url))
    client.send("sensors/a/umbrella", "true")
    assert client.belief("f/a")["step"] == 1
    assert "with MQTT 3.1.1" in daemon.log


def test_two_daemons_with_one_client_id_do_not_fight(broker, client, launch, protocol):
    settings = config(broker.url, protocol)
    settings["broker"]["client_id"] = "twin"
    twins = [launch(settings), launch(settings | {"store": "other.db"}, name="other", ready=False)]
    eventually(lambda: any("use the client id 'twin'" in twin.log for twin in twins), 60)
    eventually(lambda: sum(twin.is_ready() for twin in twins) == 1)
    client.send("sensors/a/umbrella", "true")
    assert client.belief("f/a")["step"] == 1


def test_two_daemons_cannot_share_a_store(broker, launch):
    launch(config(broker.url))
    second = launch(config(broker.url), name="other", ready=False)
    assert second.process.wait(60) == 2
    assert "in use by another daemon" in second.log


@pytest.fixture
def secure(stack, tmp_path):
    """A Mosquitto that wants a certificate and a password, and the settings that satisfy it."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name, subject in (("server", "127.0.0.1"), ("client", "client.example")):
        issued = authority.issue_cert(subject)
        issued.cert_chain_pems[0].write_to_path(tmp_path / f"{name}.pem")
        issued.private_key_pem.write_to_path(tmp_path / f"{name}.key")
    passwords = tmp_path / "passwords"
    subprocess.run(
        [program("mosquitto_passwd", "mosquitto"), "-c", "-b", passwords, "me", "007 s3cret"],
        check=True,
    )
    ports = {"mqtts": free_port(), "wss": free_port()}
    tls = f"cafile {tmp_path}/ca.pem\ncertfile {tmp_path}/server.pem\nkeyfile {tmp_path}/server.key"
    lines = f"""allow_anonymous true\npassword_file {passwords}
listener {ports["mqtts"]} 127.0.0.1\n{tls}\nrequire_certificate true
listener {ports["wss"]} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4\n{tls}"""
    broker = stack.enter_context(Mosquitto(tmp_path, lines))

    def settings(scheme, protocol=None, host="127.0.0.1", **changes):
        document = config(f"{scheme}://{host}:{ports[scheme]}", protocol)
        login = {
            "username": "me",
            "password": "${SECRET}",
            "ca": "ca.pem",
            "cert": "client.pem",
            "key": "client.key",
        }
        document["broker"] |= login | changes
        return document

    return broker, settings


@pytest.mark.parametrize(
    ("scheme", "protocol"), [("mqtts", None), ("mqtts", "3.1.1"), ("wss", None)]
)
def test_tls_with_a_certificate_and_a_password(secure, launch, scheme, protocol):
    broker, settings = secure
    daemon = launch(settings(scheme, protocol), env=os.environ | {"SECRET": "007 s3cret"})
    with Client(broker.port) as client:
        for _ in range(500):
            client.send("sensors/a/umbrella", "true", wait=False)
        eventually(lambda: daemon.metric("messages_total") == 500)
    assert daemon.stop() == 0
    assert "s3cret" not in daemon.log


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"ca": None}, "verify failed"),
        ({"host": "localhost"}, "mismatch"),
        ({"password": "wrong-s3cret"}, "not authorized"),
    ],
)
def test_a_failed_login_says_why(secure, launch, protocol, changes, said):
    daemon = launch(
        secure[1]("mqtts", protocol, **changes),
        ready=False,
        env=os.environ | {"SECRET": "007 s3cret"},
    )
    daemon.wait_for_log("cannot connect")
    assert said in daemon.log.lower()
    assert (daemon.is_ready(), "s3cret" in daemon.log, "Traceback" in daemon.log) == (
        False,
        False,
        False,
    )


def test_a_home_made_authority_is_accepted_where_python_is_strict(monkeypatch):
    """Python 3.13 turns on strict checks, which a CA without a key usage fails."""
    strict = ssl.create_default_context()
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    monkeypatch.setattr(ssl, "create_default_context", lambda cafile: strict)
    context = Broker("mqtts", "host", 8883).tls()
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)
