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
    expect(row).to_contain_text(f"{HOSTILE}rain82%")
    row.click()
    client.send(f"sensors/{HOSTILE}/umbrella", "false")
    expect(page.locator("#detail")).to_contain_text("umbrella false")
    expect(page.locator("#detail svg")).to_be_visible()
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
