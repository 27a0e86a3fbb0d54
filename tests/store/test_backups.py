from pathlib import Path

from tests.daemon.test_crashes import MODEL, load
from tests.support.models import ROOM, config
from tests.support.processes import cli, eventually


def test_a_backup_beside_a_busy_daemon_restores_after_a_crash(broker, launch, tmp_path):
    daemon = launch(config(broker.url, None, MODEL, [{"topic": "in/{entity}"}]))
    backup = tmp_path / "backup.db"
    with load(broker.port, False):
        before = eventually(lambda: daemon.api("/f/e0"))["step"]
        cli("backup", daemon.path, backup)
        after = daemon.api("/f/e0")["step"]
        assert "stop that one" in cli("restore", daemon.path, backup, status=2).stderr
        eventually(lambda: daemon.api("/f/e0")["step"] > after + 100)
    daemon.kill()
    broker.kill()
    assert Path(f"{tmp_path}/streamfilter.db-wal").stat().st_size
    assert "streamfilter.db.replaced" in cli("restore", daemon.path, backup).stdout
    broker.start()
    assert before < daemon.start().api("/f/e0")["step"] <= after


def test_a_backup_after_a_crash_has_all_that_was_acknowledged_and_holds_nothing(
    broker, client, launch, tmp_path
):
    daemon = launch(config(broker.url, None, ROOM | {"step": "100ms"}, [{"topic": "in/{entity}"}]))
    client.send("in/e", {"motion": True})
    client.belief("f/e")
    eventually(lambda: daemon.metric("backlog_messages") == 0)
    daemon.kill()
    for command in ("backup", "restore"):
        cli(command, daemon.path, tmp_path / "backup.db")
    motion = daemon.start().api("/f/e")["evidence"]["motion"]
    assert (motion["value"], motion["in_force"]) == (True, False)


def test_neither_command_destroys_anything(run, broker, launch, tmp_path):
    daemon = launch(config(broker.url))
    daemon.stop()
    store = (tmp_path / "streamfilter.db").read_bytes()
    assert "would be overwritten" in run("backup", daemon.path, daemon.path, status=2)
    assert "the store itself" in run("backup", daemon.path, "streamfilter.db", status=2)
    assert "No such file" in run("restore", daemon.path, "absent.db", status=2)
    Path("bad.db").write_bytes(store.replace(b"client_id", b"client_ie"))
    assert "bad.db: is damaged" in run("restore", daemon.path, "bad.db", status=2)
    assert (tmp_path / "streamfilter.db").read_bytes() == store


def test_a_restore_clears_the_states_of_entities_that_came_later(broker, client, launch, tmp_path):
    daemon = launch(config(broker.url, None, ROOM, [{"topic": "in/{entity}"}]))
    for entity in ("old", "new"):
        client.send(f"in/{entity}", {"motion": True})
        client.belief(f"f/{entity}")
        eventually(lambda: daemon.metric("backlog_messages") == 0)
        if entity == "old":
            cli("backup", daemon.path, tmp_path / "backup.db")
    daemon.kill()
    cli("restore", daemon.path, tmp_path / "backup.db")
    daemon.start()
    eventually(lambda: client.payloads("streamfilter/f/new/state") == [b"occupied", b""])
    assert b"" not in client.payloads("streamfilter/f/old/state")
