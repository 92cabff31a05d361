"""The report in a real browser, in a time zone that is not UTC."""

import os
import shutil
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from playwright.sync_api import expect

from ntlstream.backtest.report.page import render
from ntlstream.backtest.run import backtest
from ntlstream.records import Scores
from ntlstream.times import SECOND, format_duration, from_datetime, parse_duration
from tools.screenshot import chromium


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def summary(trained, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    return backtest(trained.config, trained.bundle, trained.recording, out, note="<b>made up")


@pytest.fixture
def visit(browser):
    """Opens a report. The test fails if the page logs an error or asks for anything."""
    page = browser.new_page(timezone_id="Asia/Kolkata", offline=True)
    trouble = []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda line: line.type == "error" and trouble.append(line.text))
    page.on("request", lambda sent: sent.url.endswith("/report.html") or trouble.append(sent.url))

    def open_report(folder):
        page.goto((folder / "report.html").as_uri())
        return page

    yield open_report
    page.close()
    assert not trouble


def view(page):
    ends = page.evaluate("document.getElementById('timeline').layout.xaxis.range")
    return [from_datetime(datetime.fromisoformat(f"{end}Z")) for end in ends]


def test_names_stay_text(visit, summary):
    page = visit(summary.out)
    page.locator(".item", has_text="labelled fault").first.click()
    assert page.title() == "</title><b>works: backtest"
    expect(page.locator("h1")).to_have_text("</title><b>works backtest")
    expect(page.locator(".note")).to_have_text("<b>made up")
    expect(page.locator("figcaption").first).to_have_text("</script><b>one<b>bar")
    expect(page.locator("#detail td").first).to_have_text("</script><b>one<img src=x>")
    expect(page.locator("#detail .trend").first.locator(".js-line")).not_to_have_count(0)
    assert page.locator("img").count() == 0


def test_clicking_an_alert_zooms_to_it_and_the_button_zooms_out(visit, summary):
    page = visit(summary.out)
    whole = [summary.start, summary.end + SECOND]
    assert view(page) == whole
    page.locator(".item").first.click()
    start, end = view(page)
    assert whole[0] < start < summary.alerts[0].started_at < summary.alerts[0].ended_at < end
    assert end < whole[1]
    page.get_by_text("Show all").click()
    assert view(page) == whole


def test_dragging_zooms_to_what_was_under_the_pointer(visit, summary):
    page = visit(summary.out)
    area = page.locator("#timeline .nsewdrag").first.bounding_box()
    page.mouse.move(area["x"] + 0.25 * area["width"], area["y"] + 30)
    page.mouse.down()
    page.mouse.move(area["x"] + 0.5 * area["width"], area["y"] + 30, steps=5)
    page.mouse.up()
    page.wait_for_function("() => document.getElementById('timeline').data[1].x.length < 400")
    assert (np.array(view(page)) - summary.start) / SECOND == pytest.approx([300, 600], abs=5)


def test_a_missed_fault_is_listed(visit, summary, trained):
    page = visit(summary.out)
    expect(page.locator(".figure").first).to_contain_text("1 of 2")
    page.get_by_role("tab", name="Missed 1").click()
    page.locator(".item").click()
    start, end = view(page)
    assert trained.recording.time[800] < start < trained.recording.time[1000] < end
    expect(page.locator("#detail")).to_contain_text("against an alert level of")


def test_a_missed_fault_shows_the_tag_that_came_closest(visit, trained, tmp_path):
    values = trained.recording.values.copy()
    values[1004, 1] += 1.4  # too little and too brief for an alert
    config = trained.config.model_copy(update={"timezone": ZoneInfo("Europe/Berlin")})
    backtest(config, trained.bundle, replace(trained.recording, values=values), tmp_path)
    page = visit(tmp_path)
    page.get_by_role("tab", name="Missed 1").click()
    page.locator(".item").click()
    expect(page.locator("figcaption").first).to_have_text(trained.recording.tags[1])
    expect(page.locator("#detail .trend .js-fill").first).to_be_attached()
    expect(page.locator("#detail")).to_contain_text("Started 2024-10-04 02:30:00")
    expect(page.locator("#detail .xtick").first).to_contain_text("02:")


def test_the_listed_alerts_add_up_to_the_time_in_alarm(visit, summary, scripted):
    overlapping = scripted(("anomaly", 100, 400), ("anomaly", 150, 200), ("anomaly", 350, 450))
    for each in (overlapping, summary):
        page = visit(each.out)
        listed = page.locator(".item small").all_text_contents()
        parts = [part for text in listed for part in text.removesuffix(" in alarm").split()]
        assert sum(map(parse_duration, parts)) == each.metrics.time_in_alarm_seconds * SECOND
    lasted = sum(a.ended_at - a.detected_at + SECOND for a in summary.of_kind("anomaly"))
    assert lasted < summary.metrics.time_in_alarm_seconds * SECOND
    expect(page.locator("#in-alarm")).to_contain_text(f": {format_duration(lasted)} while")


def test_changes_have_their_own_list_and_a_fault_shows_its_own_alert(visit, scripted):
    page = visit(scripted(("anomaly", 300, None), ("anomaly", 503, 560), ("change", 700, 900)).out)
    expect(page.get_by_role("tab", name="Alerts 2")).to_be_visible()
    expect(page.locator(".warning")).to_contain_text("A standing alert")
    page.get_by_role("tab", name="Changes and trends 1").click()
    expect(page.locator(".item")).to_contain_text("words of change")
    page.get_by_role("tab", name="Faults 2").click()
    page.locator(".item", has_text="announced").click()
    expect(page.locator("#detail")).to_contain_text("id1")


def test_a_recording_too_short_to_score_still_opens(visit, trained, tmp_path):
    whole = trained.recording
    brief = replace(whole, time=whole.time[:3], values=whole.values[:3], labels=None)
    backtest(trained.config, trained.bundle, brief, tmp_path)
    page = visit(tmp_path)
    expect(page.locator("#detail")).to_have_text("There was no alert.")
    expect(page.locator(".warning")).to_contain_text("100% of the ticks have no score")


def test_a_million_rows_and_thousands_of_alerts_stay_small_and_keep_a_spike(
    visit, summary, trained, tmp_path
):
    time = summary.start + SECOND * np.arange(1_000_000)
    score = np.random.default_rng(0).random(len(time))
    score[654_321] = 777
    quiet = np.zeros(len(time), bool)
    scores = Scores(time, score, score, quiet, quiet.astype(np.uint8), "m")
    alert = max(summary.alerts, key=lambda alert: alert.peak_score)
    later = [
        replace(alert, started_at=at, ended_at=at + SECOND, peak_score=1.0)
        for at in time[2000::200].tolist()
    ]
    many = replace(summary, end=int(time[-1]), ticks=len(time), alerts=[alert] * 100 + later)
    html = render(many, scores, trained.config, trained.bundle, trained.recording)
    assert len(html) < 10_000_000
    (tmp_path / "report.html").write_text(html, "utf-8")
    page = visit(tmp_path)
    drawn = page.evaluate("document.getElementById('timeline').data[1].customdata")
    assert len(drawn) < 3000
    assert 777 in drawn
    expect(page.locator("footer")).to_contain_text("2,000 strongest alerts are listed")
    page.get_by_text("Show more").click()
    expect(page.locator(".item")).to_have_count(200)
