"""Slack, Teams and PagerDuty, against local servers that enforce their documented limits."""

import json
import re
import time
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from ntlstream.store import journal
from tests.notify.delivery import CONSOLE, HOSTILE, deliver, plant, queue
from tests.stored import firing, resolved

KEY = "k" * 32


def check_slack(body, raw):
    (attachment,) = body["attachments"]
    assert 0 < len(body["text"]) <= 4_000
    assert len(attachment["blocks"]) <= 50
    assert all(0 < len(block["text"]["text"]) <= 3_000 for block in attachment["blocks"])


def check_teams(body, raw):
    (attachment,) = body["attachments"]
    assert max(len(raw), len(raw.decode().encode("utf-16"))) <= 28_000
    assert body["type"] == "message"
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert attachment["content"]["type"] == "AdaptiveCard"
    assert attachment["content"]["$schema"] == "http://adaptivecards.io/schemas/adaptive-card.json"


def check_pagerduty(body, raw):
    assert len(raw) <= 512_000
    assert len(body["routing_key"]) == 32
    assert 0 < len(body["dedup_key"]) <= 255
    assert body["event_action"] in ("trigger", "acknowledge", "resolve")
    if body["event_action"] == "trigger":
        assert 0 < len(body["payload"]["summary"]) <= 1_024
        assert body["payload"]["source"]
        assert body["payload"]["severity"] in ("critical", "error", "warning", "info")


LIMITS = {  # the check, and the least seconds between requests
    "slack": (check_slack, 1.0),
    "teams": (check_teams, 0.25),
    "pagerduty": (check_pagerduty, 0.5),
}


@pytest.fixture
async def service(tmp_path, kind):
    """The plant's settings and the bodies taken. Anything refused for its form fails the test."""
    (check, spacing), taken, times, refused = LIMITS[kind], [], [0], []

    async def handle(request):
        if time.monotonic() - times[-1] < spacing:
            return web.Response(status=429, headers={"Retry-After": "1"})
        times.append(time.monotonic())
        try:
            check(body := await request.json(), await request.read())
        except (AssertionError, KeyError) as error:
            refused.append(error)
            return web.Response(status=400)
        taken.append(body)
        return web.Response(status=200 if kind == "slack" else 202)

    app = web.Application()
    app.router.add_post("/", handle)
    async with Server(app, host="127.0.0.1") as server:
        key = {"routing_key": KEY} if kind == "pagerduty" else {}
        yield (
            plant(tmp_path, {"ops": {"type": kind, "url": str(server.make_url("/")), **key}}),
            taken,
        )
    assert refused == []


async def fire_acknowledge_resolve(config, alert):
    queue(config, alert)
    await deliver(config)
    journal.acknowledge(config, alert, "<!here>")
    await deliver(config)
    queue(config, resolved(alert))
    await deliver(config)


@pytest.mark.parametrize("kind", ["slack"])
async def test_slack_gets_text_that_mentions_nobody(service):
    config, taken = service
    await fire_acknowledge_resolve(config, firing("one", tag=HOSTILE))
    titles = [body["text"] for body in taken]
    assert titles[:2] == [
        "intake: abnormal since 2026-03-02 00:00:00 UTC (alert one)",
        "intake: acknowledged by &lt;!here&gt; (alert one)",
    ]
    assert titles[2].startswith("intake: resolved, abnormal for 1m 30s")
    said, link = (block["text"] for block in taken[0]["attachments"][0]["blocks"])
    assert said["type"] == "plain_text"
    assert "&lt;!channel&gt;" in said["text"]
    assert "=1+1\\r\\nBcc" in said["text"]
    assert set(re.findall("<.*?>", json.dumps(taken))) == {link["text"]}
    assert link["text"].startswith(f"<{CONSOLE}/plants/intake/alerts/one|")


@pytest.mark.parametrize("kind", ["teams"])
async def test_teams_gets_only_runs_of_plain_text(service):
    config, taken = service
    await fire_acknowledge_resolve(config, firing("one", tag=HOSTILE))
    cards = [body["attachments"][0]["content"] for body in taken]
    runs = [run for card in cards for block in card["body"] for run in block["inlines"]]
    assert len(cards) == 3
    assert {run["type"] for run in runs} == {"TextRun"}
    assert runs[1]["text"].startswith("<script>alert(1)</script> <!channel>")
    assert not any("{{" in run["text"] or "\n" in run["text"] for run in runs)
    assert cards[0]["actions"][0]["url"] == f"{CONSOLE}/plants/intake/alerts/one"


@pytest.mark.parametrize("kind", ["pagerduty"])
async def test_pagerduty_gets_one_incident_from_trigger_to_resolve(service):
    config, taken = service
    await fire_acknowledge_resolve(config, firing("one", tag=HOSTILE))
    assert [body["event_action"] for body in taken] == ["trigger", "acknowledge", "resolve"]
    assert {body["dedup_key"] for body in taken} == {"ntlstream-one"}
    assert "\n" not in taken[0]["payload"]["summary"]


@pytest.mark.parametrize("kind", LIMITS)
async def test_the_longest_names_and_digests_fit(service, kind):
    config, taken = service
    huge = firing("first", tag="&" * 9_000)
    queue(config, replace(huge, evidence=huge.evidence * 9))
    await deliver(config)
    count = 1 if kind == "pagerduty" else 25
    queue(config, *(firing(f"id{number:02}", tag="\N{FIRE}" * 9_000) for number in range(count)))
    await deliver(config)
    assert len(taken) == 2
    assert all(f"id{number:02}" in json.dumps(taken[1]) for number in range(count))
