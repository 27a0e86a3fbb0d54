import re
import socket

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.models import config
from tests.support.processes import eventually, program

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page():
    executable = program("chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=quiet)
        page = browser.new_page()
        expect.set_options(timeout=20_000)
        problems = []
        for event in ("pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        yield page
        browser.close()
    assert problems == []


def test_it_follows_readings_and_keeps_text_as_text(broker, client, launch, page):
    daemon = launch(config(broker.url))
    page.goto(f"http://127.0.0.1:{daemon.port}/")
    expect(page.locator("#entities")).to_contain_text("No readings")
    client.send(f"sensors/{HOSTILE}/umbrella", "true")
    row = page.locator("a.row")
    expect(row).to_contain_text(HOSTILE)
    expect(row).to_contain_text("82%")
    row.click()
    client.send(f"sensors/{HOSTILE}/umbrella", "false")
    expect(page.locator("#detail")).to_contain_text("umbrella false")
    expect(page.locator("#detail svg").first).to_be_visible()
    client.send("sensors/a/umbrella", "<img src=y>")
    expect(page.locator("#rejections")).to_contain_text("<img src=y>")
    assert page.locator("img").count() == 0


def test_search_and_paging(broker, client, launch, page):
    daemon = launch(config(broker.url))
    for i in range(60):
        client.send(f"sensors/Room {i}/umbrella", "true", wait=False)
    page.goto(f"http://127.0.0.1:{daemon.port}/")
    expect(page.locator("#position")).to_contain_text("60 entities")
    page.click("#next")
    expect(page.locator("a.row").first).to_contain_text("Room 25")
    page.fill("#search", "room 5")
    expect(page.locator("a.row")).to_have_count(11)
    page.reload()
    expect(page.locator("a.row")).to_have_count(11)
    expect(page.locator("#search")).to_have_value("room 5")


def test_an_outage_and_a_restart(broker, client, launch, page):
    daemon = launch(config(broker.url))
    for value in ("true", "false", "false"):
        client.send("sensors/a/umbrella", value)
    page.goto(f"http://127.0.0.1:{daemon.port}/#entity=a")
    expect(page.locator("#why")).to_contain_text("dry, because umbrella is false")
    daemon.kill()
    page.mouse.wheel(0, 2000)
    expect(page.locator("#stale")).to_contain_text("does not answer")
    expect(page.locator("#stale")).to_be_in_viewport()
    daemon.start()
    expect(page.locator("#stale")).to_be_hidden()
    page.reload()
    expect(page.locator("#detail")).to_contain_text("Changesdry for")
    expect(page.locator(".belief path.gap")).to_have_attribute("d", re.compile("^M"))
    broker.kill()
    expect(page.locator("#stale")).to_contain_text("cannot reach")


def test_a_typo_in_the_config_is_explained(broker, client, launch, page):
    inputs = [{"topic": "in/{entity}", "fields": {"umbrella": "umbrela"}}]
    daemon = launch(config(broker.url, inputs=inputs))
    client.send("in/a", {"umbrella": True})
    page.goto(f"http://127.0.0.1:{daemon.port}/")
    expect(page.locator("#entities")).to_contain_text("no message has had `umbrela`")
    expect(page.locator("#inputs")).to_contain_text("in/+1 message, 1 ignored")


def test_selected_text_stops_nothing(broker, client, launch, page):
    daemon = launch(config(broker.url))
    client.send("sensors/porch/umbrella", "true")
    page.goto(f"http://127.0.0.1:{daemon.port}/")
    page.locator("a.row b").select_text()
    client.send("sensors/porch/umbrella", "false")
    expect(page.locator("a.row")).to_contain_text("dry")
    assert page.evaluate("String(getSelection())").strip() == "porch"


def test_twelve_states_on_a_phone(broker, client, launch, page):
    model = {"states": list("abcdefghijkl"), "transitions": [[1 / 12] * 12] * 12}
    model["sensors"] = {"umbrella": {"type": "state"}}
    daemon, name = launch(config(broker.url, None, model)), "a-very-long-name-" * 4 + "7"
    client.send(f"sensors/{name}/umbrella", "k")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"http://127.0.0.1:{daemon.port}/#entity={name}")
    expect(page.locator(".legend i")).to_have_count(12)
    colours = page.locator(".legend i").evaluate_all(
        "all => all.map(i => getComputedStyle(i).backgroundColor)"
    )
    assert len(set(colours)) == 12
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_clients_that_never_read_hold_nothing_up(broker, client, launch, stack):
    daemon = launch(config(broker.url))
    for i in range(100):
        client.send(f"sensors/{i}/umbrella", "true", wait=False)
    eventually(lambda: daemon.metric("messages_total") == 100)
    process = psutil.Process(daemon.process.pid)
    before = process.memory_info().rss
    for _ in range(5):
        stuck = stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port)))
        stuck.sendall(b"GET /api/f HTTP/1.1\r\nHost: localhost\r\n\r\n" * 2000)
    for step in range(2, 50):
        client.send("sensors/0/umbrella", "true")
        eventually(lambda step=step: daemon.api("/f/0")["step"] == step)
    assert process.memory_info().rss < before + 30 * 2**20
    assert daemon.stop() == 0
