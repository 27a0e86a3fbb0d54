import json
import re
import runpy
import subprocess
from functools import partial
from urllib.parse import urlencode

from streamfilter.documents import load_yaml
from tests.support.processes import COMMAND, ROOT, Process, eventually, fetch, free_port, program

DEPLOY = ROOT / "deploy"


def promtool(*arguments, **options):
    result = subprocess.run(
        [program("promtool", "prometheus"), *arguments], capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_fires():
    promtool("check", "config", DEPLOY / "prometheus/prometheus.yml")
    promtool("test", "rules", DEPLOY / "prometheus/alerts.test.yml")
    alerts = re.findall(r"alert: (\w+)", (DEPLOY / "prometheus/alerts.yml").read_text())
    tested = (DEPLOY / "prometheus/alerts.test.yml").read_text()
    assert sorted(alerts) == sorted(re.findall(r"- alertname: (\w+)", tested))


def test_the_dashboards_are_as_generated():
    for path, text in runpy.run_path(DEPLOY / "grafana/generate.py")["dashboards"]().items():
        assert path.read_text() == text, "run python deploy/grafana/generate.py"


def test_every_panel_and_variable_has_data(broker, launch, stack, tmp_path):
    server = program("prometheus")
    filters = load_yaml(DEPLOY / "compose/streamfilter.yaml")["filters"]
    daemon, port = launch({"broker": broker.url, "filters": filters}), free_port()
    stack.enter_context(
        Process(
            [*COMMAND, "simulate", daemon.path, "--interval", "200ms"], tmp_path / "simulate.log"
        )
    )
    scrape = (DEPLOY / "prometheus/prometheus.yml").read_text().replace("5s", "1s", 1)
    scrape = scrape.replace("streamfilter:9464", f"127.0.0.1:{daemon.port}")
    (tmp_path / "prometheus.yml").write_text(
        scrape.replace("alerts.yml", str(DEPLOY / "prometheus/alerts.yml"))
    )
    stack.enter_context(
        Process(
            [
                server,
                "--config.file=prometheus.yml",
                f"--web.listen-address=127.0.0.1:{port}",
                f"--storage.tsdb.path={tmp_path / 'tsdb'}",
            ],
            tmp_path / "prometheus.log",
            cwd=tmp_path,
        )
    )

    def series(expression, variables):
        for name, value in variables.items():
            expression = expression.replace(f"${name}", value)
        status, body = fetch(port, f"/api/v1/query?{urlencode({'query': expression})}")
        assert status != 400, body
        found = json.loads(body)["data"]["result"] if status == 200 else []
        return [each["metric"] for each in found if each["value"][1] != "NaN"]

    for path in (DEPLOY / "grafana/dashboards").iterdir():
        board, variables = json.loads(path.read_text()), {"__rate_interval": "20s"}
        for variable in board["templating"]["list"][1:]:
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            variables[variable["name"]] = eventually(partial(series, selector, variables), 60)[0][
                label
            ]
        for target in (target for panel in board["panels"] for target in panel["targets"]):
            labels = eventually(partial(series, target["expr"], variables))[0]
            assert set(re.findall(r"\{\{(\w+)", target["legendFormat"])) <= set(labels)

    metrics = daemon.get("/metrics")[1]
    promtool("check", "metrics", input=metrics)
    for name in re.findall(r"streamfilter_\w+", (DEPLOY / "prometheus/alerts.yml").read_text()):
        assert f"\n{name}" in metrics
