import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import streamfilter.library  # noqa: F401  (the kernels, before `check` can turn compiling off)
from streamfilter.cli import main
from streamfilter.hmm import jit
from tests.support.processes import Client, Daemon, Mosquitto

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=3000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("STREAMFILTER_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("STREAMFILTER_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the outside data: see docs/development.md, then set STREAMFILTER_DATA")
    return Path(folder).resolve()


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def broker(stack, tmp_path):
    return stack.enter_context(Mosquitto(tmp_path))


@pytest.fixture
def client(stack, broker):
    return stack.enter_context(Client(broker.port))


@pytest.fixture(params=["5", "3.1.1"])
def protocol(request):
    return request.param


@pytest.fixture
def launch(stack, tmp_path):
    """Start a daemon on a config, which is given as a mapping."""
    return lambda config, **options: stack.enter_context(Daemon(tmp_path, config, **options))


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    """Run a command in this process and folder. Returns its output, or its error if it exits 2."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capfd.readouterr()
        exit_status = main(list(map(str, arguments)))
        captured = capfd.readouterr()
        assert exit_status == status, captured.err
        return captured.err if status else captured.out

    monkeypatch.setattr(jit, "_is_compiling", True)  # `check` clears it
    return run
