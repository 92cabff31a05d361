"""The real daemon's HTTP side, in a real browser and under a real Prometheus."""

import http.client
import json
import re
import subprocess
from contextlib import ExitStack, closing
from dataclasses import replace
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect

from ntlstream.records import Label
from ntlstream.store import verdicts
from ntlstream.store.database import reading, writing
from ntlstream.times import DAY
from tests.api_schema import Description
from tests.end_to_end.conftest import Plant
from tests.peers import fetch_json, installed, running
from tests.plants import START, small_plant
from tests.receiver import SECRET, Receiver, wait_until
from tests.stored import activate
from tools.screenshot import chromium

NAME = 'in/take "<b>{1}'
TAG = "<script>window.ran=1</script><img src=x onerror=ran=1> <!channel> =1+1\nflow"
API = f"/api/plants/{quote(NAME, safe='')}"


@pytest.fixture(scope="module")
def served(tmp_path_factory, kafka_bootstrap, small_bundle):
    """A plant with one alert that has ended and one that is firing, both led by TAG."""
    with ExitStack() as stack:
        receiver = stack.enter_context(closing(Receiver()))
        plant = Plant(tmp_path_factory.mktemp("console"), kafka_bootstrap, receiver, stack)
        plant.configure(
            f"plant: {json.dumps(NAME)}\nperiod: 1s\nalerts: {{budget: 1/day}}\n"
            "http: {listen: '127.0.0.1:0'}"
        )
        rows = small_plant(900, 1)
        rows.values[300:360, 1] += 4
        rows.values[840:, 1] += 4
        tags = tuple(TAG if tag == "flow" else tag for tag in rows.tags)
        activate(
            plant.config,
            replace(small_bundle, reference=replace(small_bundle.reference, tags=tags)),
        )
        plant.publish(replace(rows, tags=tags))
        plant.serve()
        plant.wait_for_rows(900)
        plant.wait(lambda: len({body["id"] for body in receiver.accepted}) == 2, "both alerts")
        plant.url = plant.logged("console listening")[0]["url"]
        plant.token = (plant.folder / "state" / "http.token").read_text().strip()
        plant.alert = receiver.accepted[-1]
        yield plant
        assert not plant.logged("a request failed")
        assert not any(secret in plant.log_text() for secret in (plant.token, SECRET))


def call(plant, path, body=None, token=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    data = body if body is None or isinstance(body, bytes) else json.dumps(body)
    with closing(http.client.HTTPConnection(urlsplit(plant.url).netloc)) as connection:
        connection.request("GET" if body is None else "POST", path, data, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


@pytest.fixture(scope="module")
def browser():
    installed("chromium")
    with chromium() as browser:
        expect.set_options(timeout=60_000)
        yield browser


@pytest.fixture
def page(browser, served):
    """The test fails if the page throws, runs a name as script or asks another server."""
    trouble = []
    with browser.new_context(timezone_id="Asia/Kolkata") as context:
        page = context.new_page()
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda sent: sent.url.startswith(served.url) or trouble.append(sent.url))
        yield page
        assert page.evaluate("window.ran") is None
    assert trouble == []


def sign_in(page, token):
    page.get_by_label("Your name").fill("<i>day shift")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def test_from_a_firing_alert_to_its_explanation_acknowledgement_and_verdict(page, served):
    page.goto(served.url)
    page.get_by_role("link", name="Open").click()
    expect(page.locator("h1")).to_have_text(NAME)
    expect(page.locator(".timeline .js-line").first).to_be_attached()
    page.locator("a.firing").click()
    expect(page).to_have_url(re.compile(served.alert["id"]))
    page.goto(served.alert["url"])
    expect(page.locator("h1")).to_contain_text(TAG)
    expect(page.locator("figcaption").first).to_have_text(TAG)
    expect(page.locator(".trend .js-fill").first).to_be_attached()
    assert page.locator("main img, main script").count() == 0

    page.get_by_role("button", name="Acknowledge").click()
    sign_in(page, "not-the-token")
    expect(page.get_by_text("That is not a token in force.")).to_be_visible()
    sign_in(page, served.token)
    expect(page.get_by_text("<i>day shiftacknowledged")).to_be_visible()
    page.get_by_role("button", name="Real fault").click()
    expect(page.get_by_role("button", name="Real fault", pressed=True)).to_be_visible()
    page.get_by_role("button", name="Silence…").click()
    page.get_by_label("Reason").fill(TAG.replace("\n", " "))
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Lift the silence").click()
    expect(page.get_by_role("button", name="Silence…")).to_be_visible()

    with reading(served.config) as db:
        assert verdicts.on_alerts(db) == {served.alert["id"]: "fault"}
    page.get_by_role("link", name="Journal").click()
    actions = ["lifted a silence", "silenced", "judged", "acknowledged"]
    expect(page.locator("td:nth-child(3)")).to_have_text(actions)
    served.wait(lambda: served.logged("operator lifted"), "the log's record")


def test_a_standing_change_is_no_alarm_and_is_accepted_with_a_button(browser, plant, small_bundle):
    plant.configure(
        "plant: tank\nperiod: 1s\nalerts: {budget: 1/day, settle_after: 5m}\n"
        "http: {listen: '127.0.0.1:0'}"
    )
    rows = small_plant(900, 1)
    rows.values[300:, 1] += 4
    activate(plant.config, small_bundle)
    plant.publish(rows)
    plant.serve()
    plant.wait_for_rows(900)
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(plant.logged("console listening")[0]["url"] + "/plants/tank")
        expect(page.locator(".figure").nth(1)).to_contain_text("Normal")
        expect(page.locator(".figure").nth(1)).to_contain_text("1 standing change")
        expect(page.locator(".figure strong").nth(2)).to_have_text("0")
        expect(page.locator("a.resolved")).to_contain_text("settled into a change")
        page.locator("a.standing").click()
        expect(page.locator("h1")).to_contain_text("flow has stayed")
        expect(page.locator(".trend .point").first).to_be_attached()
        page.get_by_role("button", name="Accept").click()
        sign_in(page, (plant.folder / "state" / "http.token").read_text().strip())
        expect(page.locator("header .chip").first).to_have_text("accepted")
    assert [each["resolution"] for each in plant.alerts() if each["kind"] == "change"] == [
        "accepted"
    ]


def test_the_review_queue_and_the_models(page, served):
    page.goto(served.url + API.removeprefix("/api") + "/review")
    page.get_by_role("button", name="Draw 20 windows").click()
    sign_in(page, served.token)
    page.get_by_role("button", name="Normal").wait_for()
    count = page.locator(".item").count()
    page.get_by_role("button", name="Normal").click()
    expect(page.locator(".item")).to_have_count(count - 1)
    with reading(served.config) as db:
        assert verdicts.given(db)[-1].verdict == "normal"
    page.get_by_role("link", name="Models").click()
    expect(page.locator("td").first).to_have_text(f"{served.alert['model_version']} active")


def test_a_planned_silence_maintenance_and_a_hold_are_shown(page, served):
    silence, path = {"author": "ann", "duration": "1h", "reason": "work"}, f"{API}/silences"
    assert "No tag is in" in call(served, path, silence | {"area": "x"}, served.token)[1]
    call(served, path, silence | {"starts_at": "2099-01-01T00:00:00Z"}, served.token)
    verdicts.judge_span(served.config, Label(START + DAY, START + 2 * DAY, "unfit"), "ann")
    with writing(served.config) as db:
        db.execute("INSERT INTO hold VALUES (1, 'ann', 0)")
    page.goto(served.url + API.removeprefix("/api"))
    for shown in ("Planned from 2099-01-01 00:00:00", "page nobody", "held by ann"):
        expect(page.get_by_text(shown)).to_be_visible()
    page.get_by_role("button", name="Lift").click()
    sign_in(page, served.token)
    page.get_by_role("button", name="Lift it").click()
    expect(page.get_by_text("None is in force.")).to_be_visible()
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_text("until `ntlstream models release`")).to_be_visible()


def test_a_page_that_loses_the_daemon_says_so(page, served):
    page.goto(served.url)
    expect(page.get_by_text("Watching")).to_be_visible()
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("The daemon does not answer")


def test_another_sites_page_can_neither_read_nor_act(browser, served, receiver):
    before = call(served, f"{API}/journal")
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(served.url)
        page.evaluate("token => Object.assign(localStorage, {token, author: 'me'})", served.token)
        page.goto(receiver.url)  # its error page is an origin of its own, on the same host
        outcomes = page.evaluate(
            """api => {
                const body = JSON.stringify({author: "x", duration: "1h", reason: "x"});
                return Promise.allSettled([
                    fetch(api),
                    fetch(`${api}/silences`, {method: "POST", body, credentials: "include"}),
                    fetch(`${api}/silences`, {method: "POST", body, mode: "no-cors"}),
                ]).then((all) => all.map((each) => each.status));
            }""",
            served.url + API,
        )
    assert outcomes == ["rejected"] * 3
    assert call(served, f"{API}/journal") == before


def test_changes_need_the_token_and_so_do_reads_by_another_name_or_a_proxy(served):
    assert (served.folder / "state" / "http.token").stat().st_mode & 0o777 == 0o600
    for path in ("/silences", f"/alerts/{served.alert['id']}/ack", "/review"):
        assert call(served, API + path, {"author": "x"})[0] == 401
        assert call(served, API + path, {"author": "x"}, "wrong-é")[0] == 401
    for path in (API, "/metrics"):
        assert call(served, path)[0] == 200
        assert call(served, path, Host="rebound.example")[0] == 401
        assert call(served, path, X_Forwarded_For="192.0.2.1")[0] == 401
        assert call(served, path, token=served.token, Host="plant.example")[0] == 200
        assert call(served, path, token=served.token, Origin="http://other.example")[0] == 403
    assert call(served, "/healthz") == call(served, "/readyz") == (200, "ok\n")


@pytest.mark.parametrize(
    ("path", "body", "status", "says"),
    [
        ("/alerts/nothing", None, 404, "no alert with that id"),
        ("/scores?ticks=-1", None, 400, "from 1 to"),
        ("/silences", b"\xff{", 400, "not the JSON"),
        ("/silences", {"author": "x", "duration": "1h"}, 400, "reason"),
        ("/silences", {"author": "x", "duration": "90d", "reason": "x"}, 400, "to 30d"),
        ("/silences", {"author": " ", "duration": "1h", "reason": "x"}, 400, "author is empty"),
        ("/silences", {"author": "x", "duration": "1h", "reason": "x", "tag": ""}, 400, "empty"),
        ("/silences/99/lift", {"author": "x"}, 400, "No silence 99"),
        ("/review/999/verdict", {"author": "x", "verdict": "fault"}, 404, "not waiting"),
    ],
)
def test_a_bad_call_is_explained_and_changes_nothing(served, path, body, status, says):
    got, text = call(served, API + path, body, served.token)
    assert got == status
    assert says in json.loads(text)["error"]
    assert json.loads(call(served, API)[1])["silences"] == []


def test_answers_are_as_described_and_hold_no_secret(served):
    alert = f"/alerts/{served.alert['id']}"
    parts = (
        "",
        "/alerts",
        alert,
        f"{alert}/explanation",
        "/scores",
        "/journal",
        "/review",
        "/models",
    )
    described = Description(json.loads(call(served, "/api/openapi.json")[1]))
    for path in ("/", "/metrics", "/api/plants", *(API + part for part in parts)):
        status, text = call(served, path)
        assert status == 200
        assert SECRET not in text
        assert served.token not in text
        if path.startswith("/api"):
            described.check("GET", path, status, json.loads(text))


def test_prometheus_scrapes_the_metrics(served, tmp_path):
    text = call(served, "/metrics")[1]
    subprocess.run([installed("promtool"), "check", "metrics"], input=text, text=True, check=True)
    job = {
        "job_name": "ntlstream",
        "scrape_interval": "1s",
        "authorization": {"credentials_file": str(served.folder / "state" / "http.token")},
        "static_configs": [{"targets": [urlsplit(served.url).netloc]}],
    }
    with running(
        "prometheus", tmp_path, {"scrape_configs": [job]}, "--storage.tsdb.path=data"
    ) as url:

        def query(expression):
            found = fetch_json(f"{url}/api/v1/query?query={quote(expression)}")["data"]["result"]
            return [(each["metric"].get("plant"), each["value"][1]) for each in found]

        assert wait_until(lambda: query("ntlstream_watching"), "a scrape") == [(NAME, "1")]
        assert query("ntlstream_alerts_firing{kind='anomaly'}") == [(NAME, "1")]
        assert query("sum by (plant) (ntlstream_rows_total)") == [(NAME, "900")]
