"""Headline, table and chart give the same numbers, in the report and in the console."""

import json
import re
from dataclasses import dataclass
from datetime import UTC

import msgspec
import numpy as np
import pytest

from ntlstream.backtest.run import backtest
from ntlstream.config.load import load_config
from ntlstream.console import chart_data
from ntlstream.console.plant import PlantHandle
from ntlstream.records import Alert, Rows
from ntlstream.sources.recording import Recording
from ntlstream.wording import headline, moment
from tests.plants import small_plant
from tests.stored import activate, record

SETTINGS = """
plant: tank
period: 1s
alerts: {budget: 1/day, settle_after: 5m}
tags: {level: {unit: m, limits: [10, 90]}, flow: {unit: m³/h}, pressure: {}, pump: {}}
"""


@dataclass
class Shown:
    rows: Rows
    alerts: list[Alert]
    tables: dict[str, list[dict]]  # by the alert's id, as the page gets them


def faulty_rows():
    rows = small_plant(5000, 1)
    level, flow, pressure, pump = rows.values.T
    flow[300:360] += 6
    pressure[900:1100] -= 0.2  # too small to show in one reading
    level[1500:1520] = 95
    pressure[2100:2300] = pressure[2100]
    flow[2700:2850] += np.random.default_rng(0).normal(0, 2, 150)
    pump[3300:3320] = 3
    pump[3650:3670] += 0.02  # so near a known state that only the guard sees it
    flow[4000:] -= 4  # it settles
    return rows


@pytest.fixture(scope="module", params=["report", "console"])
def shown(request, small_bundle, tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("evidence"), faulty_rows()
    (folder / "plant.yaml").write_text(SETTINGS, "utf-8")
    config = load_config(folder / "plant.yaml")
    if request.param == "console":
        activate(config, small_bundle)
        alerts, plant = record(config, small_bundle, rows), PlantHandle(config, None, {})
        tables = {each.id: chart_data.explanation(plant, each)["evidence"] for each in alerts}
        return Shown(rows, alerts, json.loads(msgspec.json.encode(tables)))
    recording = Recording(rows.time, rows.tags, rows.values)
    alerts = backtest(config, small_bundle, recording, folder).alerts
    page = (folder / "report.html").read_text("utf-8")
    listed = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])["alerts"]
    assert {each["headline"] for each in listed} == {headline(each, UTC) for each in alerts}
    return Shown(rows, alerts, {each["id"]: each["evidence"] for each in listed})


def as_written(text):
    """Equal to any number that rounds to this text."""
    text = text.split()[0].replace(",", "")
    return pytest.approx(float(text), abs=0.5001 * 10 ** -len(text.partition(".")[2]))


def test_the_faults_cover_the_kinds_of_evidence(shown):
    evidence = [item for alert in shown.alerts for item in alert.evidence]
    assert {item.reason for item in evidence} >= {"high", "low", "limit", "frozen", "new_state"}
    assert any(item.averaged_over and item.reason in ("high", "low") for item in evidence)
    assert {alert.kind for alert in shown.alerts} >= {"anomaly", "change"}


def test_a_headline_quotes_the_tables_first_row_and_its_time(shown):
    for alert in shown.alerts:
        first, said = shown.tables[alert.id][0], headline(alert, UTC)
        assert said.startswith(first["tag"])
        if alert.kind != "anomaly":
            assert said == alert.summary
            continue
        value, expected = first["reading"]
        assert f" {value} {first['taken'].removeprefix('mean ')}" in said
        assert first["taken"].endswith(moment(alert.evidence[0].at, UTC)[11:])
        assert said.partition(", expected ")[2] == (expected or "")


def test_a_tables_value_is_the_plants_and_lies_outside_the_charts_band_as_it_says(shown):
    for alert in shown.alerts:
        for item, row in zip(alert.evidence[:3], shown.tables[alert.id], strict=False):
            (value, expected), chart = row["reading"], row["trend"]
            time, at = shown.rows.time, chart["time"].index(item.at // 1000)
            taken = (time <= item.at) & (time > item.at - max(item.averaged_over, 1))
            true = shown.rows.with_tags((item.tag,)).values[taken].mean()
            assert true == as_written(value)
            assert chart["mark"] == [item.at // 1000, pytest.approx(true)]
            assert chart.get("mean", chart["value"])[at] == pytest.approx(true)
            if item.reason in ("erratic", "frozen"):
                assert (expected, row["basis"], set(chart["low"])) == (None, None, {None})
                continue
            ends, low, high = expected.split(" to "), chart["low"][at], chart["high"][at]
            assert (low, high) == (as_written(ends[0]), as_written(ends[-1]))
            side = "too high" if true > high else "too low" if true < low else None
            assert side
            assert row["reason"] in (side, "past its limit", "state never seen")
            assert row["basis"].startswith("from ")
