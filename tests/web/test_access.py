import http.client
import resource
import socket

import pytest

from streamfilter.web.access import is_allowed
from tests.support.models import config


@pytest.mark.parametrize(
    ("host", "allowed"),
    [
        ("127.0.0.1:9464", True),
        ("[::1]:9464", True),
        ("[::ffff:10.0.0.7]", True),
        ("LOCALHOST", True),
        ("streamfilter:9464", True),
        ("streamfilter-0.streamfilter.default.svc.cluster.local:9464", True),
        ("Beliefs.example.org.:443", True),
        ("rebind.example", False),
        ("127.0.0.1.rebind.example:9464", False),
        ("localhost.rebind.example", False),
        ("beliefs.example.org.rebind.example", False),
    ],
)
def test_which_hosts_are_answered(host, allowed):
    assert is_allowed(host, ["beliefs.example.org"]) == allowed
    assert is_allowed(host, ["*"])


def test_a_foreign_host_is_told_the_key(broker, launch):
    daemon = launch(config(broker.url) | {"http_hosts": "mine.example"})
    answers = []
    for host in ("rebind.example", "mine.example"):
        connection = http.client.HTTPConnection("127.0.0.1", daemon.port, timeout=20)
        connection.request("GET", "/api/f", headers={"Host": host})
        response = connection.getresponse()
        answers.append((response.status, b"`http_hosts`" in response.read()))
        connection.close()
    assert answers == [(403, True), (200, False)]


def test_idle_connections_cannot_use_up_its_files(broker, launch, stack):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (400, 400))

    daemon = launch(config(broker.url), preexec_fn=few_files)
    idle = [
        stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port), timeout=20))
        for _ in range(500)
    ]
    assert daemon.get("/healthz") == (200, "ok\n")
    assert idle[0].recv(1) == b""
