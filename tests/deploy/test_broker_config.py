from tests.support.models import config
from tests.support.processes import ROOT, Client, Mosquitto, eventually


def test_a_backlog_outlives_a_restart_of_both(stack, launch, tmp_path):
    shipped = (ROOT / "deploy/mosquitto/mosquitto.conf").read_text()
    settings = f"allow_anonymous true\npersistence_location {tmp_path}/\n{shipped}"
    broker = stack.enter_context(Mosquitto(tmp_path, settings))
    daemon = launch(config(broker.url))
    daemon.stop()
    with Client(broker.port) as client:
        for i in range(3000):
            client.send("sensors/a/umbrella", "true", wait=i == 2999, qos=int(i > 0))
    broker.stop()
    broker.start()
    daemon.start()
    eventually(lambda: daemon.metric("messages_total") == 3000)
