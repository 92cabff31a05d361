"""The rules and the dashboard, against Prometheus's own tools and the real daemon."""

import json
import re
import sys
from contextlib import ExitStack
from typing import get_args

import pytest
from prometheus_client.parser import text_string_to_metric_families

from ntlstream.console.roster import Absent
from tests.deploy.shipped import DEPLOY, documents, rules, run
from tests.end_to_end.conftest import Plant
from tests.peers import fetch
from tests.plants import small_plant
from tests.stored import activate

DASHBOARD = json.loads((DEPLOY / "grafana/ntlstream.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel["targets"]]
_GROUPING = r"\b(?:by|on) \(([^)]*)\)"


def test_rules_fire_when_they_should_and_each_is_tested():
    run("promtool", "test", "rules", DEPLOY / "prometheus/rules_test.yml")
    tested = re.findall(r'alertname="(\w+)"', (DEPLOY / "prometheus/rules_test.yml").read_text())
    assert set(tested) == {rule["alert"] for rule in rules()}


def test_prometheus_accepts_its_settings_the_rules_and_the_dashboards_queries(tmp_path):
    (settings,) = documents("compose/prometheus.yml")
    (tmp_path / "token").touch()
    settings["scrape_configs"][0]["authorization"]["credentials_file"] = "token"
    queries = [
        {"record": f"query{number}", "expr": target["expr"].replace("$__rate_interval", "1m")}
        for number, target in enumerate(TARGETS)
    ]
    groups = [{"name": "rules", "rules": rules()}, {"name": "dashboard", "rules": queries}]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": groups}))
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    said = run("promtool", "check", "config", tmp_path / "prometheus.yml")
    assert f"{len(rules()) + len(TARGETS)} rules found" in said


def test_alertmanager_pages_for_an_anomaly_and_not_for_the_heartbeat():
    path = DEPLOY / "compose/alertmanager.yml"
    run("amtool", "check-config", path)
    for name, receiver in (("Anomaly", "operators"), ("Heartbeat", "dead-mans-switch")):
        options = f"--config.file={path}", f"--verify.receivers={receiver}"
        run("amtool", "config", "routes", "test", *options, f"alertname=Ntlstream{name}")


@pytest.fixture
def exported(tmp_path, kafka_bootstrap, receiver, small_bundle):
    """The label sets of each metric of a group's worker, as it exports the most."""
    with ExitStack() as stack:
        plant = Plant(tmp_path, kafka_bootstrap, receiver, stack)
        group = {"name": plant.topic, "bootstrap_servers": [kafka_bootstrap], "shared_dir": "nfs"}
        (tmp_path / "nfs").mkdir()
        (tmp_path / "fleet.yaml").write_text(
            json.dumps({"http": {"listen": "127.0.0.1:0"}, "group": group})
        )
        activate(plant.config, small_bundle)
        plant.publish(small_plant(200, 1))
        plant.command = lambda name: [sys.executable, "-m", "ntlstream", name, "--config", "."]
        plant.serve()
        url = plant.wait(lambda: plant.logged("console listening"), "the console")[0]["url"]

        def scrape():
            text = fetch(f"{url}/metrics").decode()
            return "_score{" in text and "_copy_age_seconds{" in text and text

        families = text_string_to_metric_families(plant.wait(scrape, "a score and a copy"))
    absent = get_args(Absent.__annotations__["status"])  # exported only while they hold
    found = {"up": [{}], "ntlstream_status": [{"status": status} for status in absent]}
    for sample in (sample for family in families for sample in family.samples):
        found.setdefault(sample.name, []).append(sample.labels)
    return found


def test_queries_name_only_what_a_real_daemon_exports(exported):
    texts = [(rule["expr"], rule["annotations"]["summary"]) for rule in rules()]
    for query, caption in texts + [(each["expr"], each["legendFormat"]) for each in TARGETS]:
        labels = {"job", "instance"}  # Prometheus adds these
        bare = re.sub(
            rf"{_GROUPING}|\[.*?\]|\b(?:and|or|unless)\b|\w+ ?(?=(?: by \(.*?\) )?\()", "", query
        )
        for name, matchers in re.findall(r"\b([a-z_]\w*)(?:\{(.*?)\})?", bare):
            assert name in exported, query
            labels.update(*exported[name])
            for label, values in re.findall(r'(\w+)[=!~]+"(.*?)"', matchers):
                if label != "job" and values != "$plant":
                    assert set(values.split("|")) <= {each[label] for each in exported[name]}, query
        grouped = re.findall(r"\w+", " ".join(re.findall(_GROUPING, query)))
        shown = re.findall(r"\{\{ ?(?:\$labels\.)?(\w+)", caption)
        assert {*grouped, *shown} <= labels, query
